"""Reads a file, or a slice of one, as tables of records.

Parquet and JSON Lines go from the file to Arrow a block at a time. Other formats, and any block that has a
bad row, go through the row-by-row reader.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, islice, tee
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from propray import paths
from propray.errors import DataError
from propray.formats.arrow_rows import as_records
from propray.formats.corpus import RowCounts, read_corpus
from propray.formats.files import jsonl, parquet
from propray.formats.files.causes import cause_of_failure
from propray.formats.files.column_types import LARGEST_EXACT_FLOAT, MAX_COLUMNS, infer_field, too_many_columns
from propray.formats.files.compression import DAMAGE, opened_for_speed
from propray.formats.files.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.formats.rows import MAX_ROW_BYTES, Row
from propray.recipe.data import Source
from propray.records import Record, holds_json, in_shards, json_field, to_table

BLOCK_BYTES = 2**21
_PARQUET_BLOCK_BYTES = 2**23
_MIN_JSON_BYTES = 2**14
"""Smaller files are read row by row, so that many of them share a table."""
_FIRST_BLOCK_ROWS = 32
_MAX_BLOCK_ROWS = 2**16


class Slice(NamedTuple):
    """The row groups of a Parquet file, or the bytes of a JSON Lines file, from `start` to `stop`."""

    start: int = 0
    stop: int | None = None
    rows_before: int = 0
    """The number of the file's rows or lines before the slice."""


class BlockReader:
    """Reads good rows into tables. It keeps `row_counts`, and reports bad rows to any `rejects`."""

    def __init__(
        self, source: Source, input_columns: InputColumns, max_rejected: float, rejects: IO[str] | None
    ) -> None:
        self._source, self._input_columns = source, input_columns
        self._max_rejected, self._rejects = max_rejected, rejects
        self._json_fields: dict[str, pa.Field] = {}
        self.row_counts = RowCounts()

    def tables(self, parts: Sequence[Part], within: Slice) -> Iterator[tuple[Part, pa.Table]]:
        """Yield tables, each with the part of its last row. Their other columns may differ."""
        for is_in_blocks, group in groupby(parts, lambda part: has_blocks(part, self._source)):
            if not is_in_blocks:
                yield from self._row_by_row(list(group))
                continue
            for part in group:
                with naming_damage(part):
                    yield from (self._parquet if part.format == "parquet" else self._json_lines)(part, within)

    def _parquet(self, part: Part, within: Slice) -> Iterator[tuple[Part, pa.Table]]:
        path, count = paths.to_path(part.path), within.rows_before
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file:
            groups = range(file.num_row_groups)[within.start : within.stop]
            schema = file.schema_arrow
            for batch in file.iter_batches(_FIRST_BLOCK_ROWS, groups, use_threads=False):
                # The file's metadata does not say how large its rows are once they are decoded.
                fitting = _PARQUET_BLOCK_BYTES * len(batch) // max(1, batch.nbytes)
                file.reader.set_batch_size(max(1, min(fitting, 32 * len(batch), _MAX_BLOCK_ROWS)))
                lines = np.arange(count + 1, count + 1 + len(batch))
                table = self._in_columns(pa.Table.from_batches([batch]), lines, part)
                rows = parquet.rows_of(path, schema, [batch], count + 1)
                yield from self._row_by_row([part], rows, schema) if table is None else [(part, table)]
                count += len(batch)

    def _json_lines(self, part: Part, within: Slice) -> Iterator[tuple[Part, pa.Table]]:
        path, count = paths.to_path(part.path), within.rows_before
        with opened_for_speed(path) as file:
            if within.stop is None and jsonl.is_read_whole(file):
                yield from self._row_by_row([part])
                return
            if within.start:
                file.seek(within.start)
            for block in _blocks_of_lines(file, within.stop and within.stop - within.start):
                data = np.frombuffer(block, np.uint8)
                ends = np.flatnonzero(data == ord("\n"))
                if not count and not file.peek(1) and b"\n" not in block.strip():  # type: ignore[attr-defined]
                    # The file's only line may be an object around a list of rows.
                    yield from self._row_by_row([part])
                    return
                starts = np.append(0, ends + 1)
                first_bytes = data[starts[starts < len(data)]]
                is_row = (first_bytes != ord("\n")) & (first_bytes != ord("\r"))
                lines, table = count + 1 + np.flatnonzero(is_row), None
                if (first_bytes[is_row] == ord("{")).all() and len(block) <= MAX_ROW_BYTES:
                    columns = self._parsed_json(block)
                    if columns is not None and len(columns) == len(lines):
                        table = self._in_columns(columns, lines, part)
                if table is None:
                    rows = list(jsonl.read_lines(path, io.BytesIO(block), count + 1))
                    self._learn_json_types(rows)
                    yield from self._row_by_row([part], iter(rows))
                else:
                    yield part, table
                count += len(ends)

    def _parsed_json(self, block: bytes) -> pa.Table | None:
        """Parse the lines with the types seen so far, or return None if that would change any value.

        Arrow's own guesses would turn strings into times, and give each object every key that any has.
        """
        if not self._json_fields:
            self._learn_json_types(list(islice(jsonl.read_lines("", io.BytesIO(block)), _FIRST_BLOCK_ROWS)))
        if not self._json_fields:
            return None
        schema = pa.schema(self._json_fields.values())
        parsing = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        reading = pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        try:
            table = pa.json.read_json(pa.BufferReader(block), reading, parsing)
            table.validate(full=True)
        except pa.ArrowException:
            return None
        return table if all(map(_is_as_written, table.columns)) else None

    def _learn_json_types(self, rows: list[Row]) -> None:
        """Expect the types of these rows next, or none if a column of theirs has no one type."""
        objects = [row.values for row in rows if row.values]
        names = dict.fromkeys(name for values in objects for name in values)
        fields = self._json_fields
        self._json_fields = {}
        if len(names.keys() | fields.keys()) <= MAX_COLUMNS:
            # A lone surrogate is the row-by-row reader's to report.
            with suppress(UnicodeEncodeError):
                for name in names:
                    field = infer_field(name, [values.get(name) for values in objects])
                    fields[name] = fields.get(name, field) if pa.types.is_null(field.type) else field
                self._json_fields = {} if any(map(holds_json, fields.values())) else fields

    def _in_columns(self, block: pa.Table, lines: np.ndarray, part: Part) -> pa.Table | None:
        table = as_records(block, lines, part, self._source, self._input_columns)
        self.row_counts.accepted += 0 if table is None else len(table)
        return table

    def _row_by_row(
        self, parts: Sequence[Part], rows: Iterable[Row] | None = None, declared: pa.Schema | None = None
    ) -> Iterator[tuple[Part, pa.Table]]:
        ahead, behind = tee(
            read_corpus(
                parts,
                self._source,
                self._max_rejected,
                self.row_counts,
                self._rejects,
                self._input_columns,
                rows,
            )
        )
        for records in in_shards(record for _, record in ahead):
            part = [next(behind) for _ in records][-1][0]
            yield part, to_table(records, fields_of(records, part.path, declared))


def has_blocks(part: Part, source: Source) -> bool:
    is_json = part.format == "jsonl" and part.size >= _MIN_JSON_BYTES and not source.encoding
    return part.format == "parquet" or is_json


@contextmanager
def naming_damage(part: Part) -> Iterator[None]:
    """Turn a decoder's error into a `DataError` that names the file and the cause."""
    try:
        yield
    except DAMAGE as error:
        raise DataError(cause_of_failure(paths.to_path(part.path), part.format, error)) from None


def _blocks_of_lines(file: IO[bytes], size: int | None) -> Iterator[bytes]:
    """Yield whole lines, `size` bytes in all. Of a line that is past the limit, the end is left out."""
    while block := file.read(BLOCK_BYTES if size is None else min(BLOCK_BYTES, size)):
        rest = ending = b"" if block.endswith(b"\n") else file.readline(MAX_ROW_BYTES + 1)
        count = len(block) + len(rest)
        while ending and not ending.endswith(b"\n"):
            count += len(ending := file.readline(MAX_ROW_BYTES))
        size = size and max(0, size - count)
        yield block + rest + (b"\n" if ending and not rest.endswith(b"\n") else b"")


def _is_as_written(column: pa.ChunkedArray) -> bool:
    """Return whether no whole number can have been rounded, and no object given a key that it lacked."""
    if pa.types.is_floating(column.type):
        return not pc.any(pc.greater_equal(pc.abs(column), float(LARGEST_EXACT_FLOAT))).as_py()
    if pa.types.is_list(column.type):
        return _is_as_written(pc.list_flatten(column))
    if pa.types.is_struct(column.type):
        return all(part.null_count == column.null_count and _is_as_written(part) for part in column.flatten())
    return True


def fields_of(records: list[Record], file: str, declared: pa.Schema | None = None) -> list[pa.Field]:
    """Return the fields of the records' other columns, which are inferred unless they are `declared`."""
    declared = declared or pa.schema([])
    names = dict.fromkeys(name for record in records for name in record.columns)
    if len(names) > max(MAX_COLUMNS, len(declared)):
        raise too_many_columns(file)
    fields = []
    for name in names:
        original = name if name in declared.names else name.removeprefix("input_")
        field = declared.field(original) if original in declared.names else None
        if field is None or pa.types.is_dictionary(field.type) or pa.types.is_string_view(field.type):
            field = infer_field(name, [record.columns.get(name) for record in records])
        fields.append(json_field(name) if holds_json(field) else pa.field(name, field.type))
    return fields
