"""Looks at an input before it is tagged: at its first rows, and at the places where its files can be split.

Nothing is written meanwhile, so a wrong column name or a clash of types is refused without a trace.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from propray import paths
from propray.annotate.columns import Columns
from propray.annotate.plan import InputSettings, Slices
from propray.annotate.stream import ShardSize
from propray.backends.base import Backend, map_unless_small
from propray.formats.arrow_rows import as_records, row_sizes
from propray.formats.blocks import BLOCK_BYTES, BlockReader, Slice, has_blocks, naming_damage
from propray.formats.corpus import RowCounts
from propray.formats.files import jsonl, parquet
from propray.formats.files.compression import DAMAGE, decompressed
from propray.formats.files.discovery import Part
from propray.recipe.data import Source
from propray.records import FIELDS
from propray.store.files import for_each

MIN_RANGE_BYTES = 2**20
_WANTED_RANGES = 1024
_MAX_SHARDS_IN_RANGE = 64
_SAMPLE_BYTES = 2**20
_LINE_COUNT_BYTES = 2**28
"""The bytes in which one task counts lines. The driver counts up to four times as many by itself."""


@dataclass
class Survey:
    slices: Slices
    rows_in_shard: int
    rows_in_range: int
    row_counts: RowCounts | None
    """The counts of all the rows, if the first look has reached their end."""


def survey(
    parts: Sequence[Part],
    reading: InputSettings,
    max_rejected: float,
    size: ShardSize,
    columns: Columns,
    backend: Backend,
) -> Survey:
    """Measure the parts and split the large ones. Widen `columns` by what their start and footers show."""
    sample, row_counts = _first_rows(parts, reading.reader(max_rejected), columns)
    rows = max(1, sum(map(len, sample)))
    row_bytes = max(1.0, sum(_stored_bytes(table, parts[0]) for table in sample) / rows)
    rows_in_shard = max(1, round(rows / max(1e-9, size.share_of(sample))))
    groups = _row_groups(parts, reading, columns)
    size_in_all = max(1, sum(part.size for part in parts))
    rows_per_byte = rows / size_in_all if row_counts else _compression_ratio(parts[0]) / row_bytes
    expected = {
        part: sum(groups[part]) if part in groups else max(1, round(part.size * rows_per_byte))
        for part in parts
    }
    wanted = max(MIN_RANGE_BYTES / row_bytes, sum(expected.values()) / _WANTED_RANGES)
    # A little less than whole shards, so that few ranges end in a tiny one.
    shards = min(_MAX_SHARDS_IN_RANGE, math.ceil(wanted / rows_in_shard)) - 0.1
    rows_in_range = math.ceil(shards * rows_in_shard)
    step = math.ceil(rows_in_range * row_bytes)
    by_line = _line_slices(
        [part for part in parts if part.size > step and _has_plain_lines(part, reading.source)], step, backend
    )
    slices = {
        part.signature: by_line.get(part)
        or _group_slices(groups.get(part, []), rows_in_range)
        or [(Slice(), expected[part])]
        for part in parts
    }
    return Survey(slices, rows_in_shard, rows_in_range, row_counts)


def _first_rows(
    parts: Sequence[Part], reader: BlockReader, columns: Columns
) -> tuple[list[pa.Table], RowCounts | None]:
    """Return the first megabyte or two of good rows, and the row counts if there are no more."""
    tables, size = [], 0
    for part, table in reader.tables(parts, Slice()):
        columns.learn(table.schema, part.path)
        tables.append(table)
        if (size := size + table.nbytes) > _SAMPLE_BYTES:
            return tables, None
    return tables, reader.row_counts


def _stored_bytes(table: pa.Table, part: Part) -> int:
    """Estimate the bytes that these rows take in a text file, which need not hold their ids."""
    others = table.select(["text", *table.column_names[len(FIELDS) :]])
    keys = sum(len(name) + 6 for name in others.column_names) if part.format == "jsonl" else 1
    has_ids = len(table) and not table["id"][0].as_py().startswith(part.name)
    return int(row_sizes(others).sum()) + keys * len(table) + (table["id"].nbytes if has_ids else 0)


def _compression_ratio(part: Part) -> float:
    if part.format in ("datasets", "parquet") or not (path := paths.to_path(part.path)).is_file():
        return 1
    try:
        with path.open("rb") as raw, decompressed(raw) as file:
            return max(1, len(file.read(_SAMPLE_BYTES)) / max(1, raw.tell()))
    except DAMAGE:
        return 1


def _row_groups(parts: Sequence[Part], reading: InputSettings, columns: Columns) -> dict[Part, list[int]]:
    """Return the number of rows in each row group of the Parquet files, and learn their columns."""

    def read(part: Part) -> tuple[list[int], pa.Schema]:
        with naming_damage(part):
            footer = parquet.footer(paths.to_path(part.path))
        groups = [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
        return groups, footer.schema.to_arrow_schema()

    files, groups, known = [part for part in parts if part.format == "parquet"], {}, None
    for part, (rows, schema) in zip(files, for_each(read, files), strict=True):
        if known is None or schema != known:
            table = as_records(
                schema.empty_table(), np.arange(0), part, reading.source, reading.input_columns
            )
            if table is not None:
                columns.learn(table.schema, part.path)
        groups[part], known = rows, schema
    return groups


def _group_slices(groups: Sequence[int], rows_in_range: int) -> list[tuple[Slice, int]]:
    slices: list[tuple[Slice, int]] = []
    start = before = count = 0
    for index, rows in enumerate(groups):
        if count and count + rows > rows_in_range:
            slices.append((Slice(start, index, before), count))
            start, before, count = index, before + count, 0
        count += rows
    return slices and [*slices, (Slice(start, len(groups), before), count)]


def _has_plain_lines(part: Part, source: Source) -> bool:
    if part.format != "jsonl" or not has_blocks(part, source):
        return False
    with paths.to_path(part.path).open("rb") as raw, decompressed(raw) as file:
        return file is raw and not jsonl.is_read_whole(file)


class _Stretch(NamedTuple):
    part: Part
    start: int
    stop: int
    step: int


def _line_slices(parts: Sequence[Part], step: int, backend: Backend) -> dict[Part, list[tuple[Slice, int]]]:
    """Split files at line ends. The lines are counted, since a row's id and a bad row's place need that."""
    length = step * math.ceil(_LINE_COUNT_BYTES / step)
    stretches = [
        _Stretch(part, start, min(part.size, start + length), step)
        for part in parts
        for start in range(0, part.size, length)
    ]
    is_small = sum(part.size for part in parts) <= 4 * _LINE_COUNT_BYTES
    found = dict(map_unless_small(backend, _last_line_ends, stretches, is_small))
    edges = {part: [(0, 0)] for part in parts}
    for index, stretch in enumerate(stretches):
        own = edges[stretch.part]
        for end, lines in found[index]:
            own.append((end, own[-1][1] + lines))
    slices = {}
    for part, own in edges.items():
        # The last slice takes any line that lacks its line end.
        own = [*own[:-1], (part.size, own[-1][1])] if len(own) > 2 else []
        slices[part] = [
            (Slice(start, stop, before), until - before) for (start, before), (stop, until) in pairwise(own)
        ]
    return slices


def _last_line_ends(stretch: _Stretch) -> list[tuple[int, int]]:
    """Return the position after the last line end of each step that has one, with the step's line ends."""
    ends = []
    with naming_damage(stretch.part), paths.to_path(stretch.part.path).open("rb") as file:
        file.seek(stretch.start)
        for start in range(stretch.start, stretch.stop, stretch.step):
            stop, count, end = min(start + stretch.step, stretch.stop), 0, 0
            for position in range(start, stop, BLOCK_BYTES):
                block = file.read(min(BLOCK_BYTES, stop - position))
                if lines := int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))):
                    count, end = count + lines, position + block.rindex(b"\n") + 1
            ends += [(end, count)] if count else []
    return ends
