"""Reads a range of the input and splits it into shards, in whichever process is to tag them."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propray import records
from propray.annotate.columns import Columns
from propray.annotate.forms import OutputShard, Target, text_bytes
from propray.annotate.plan import InputSettings, Range
from propray.errors import DataError
from propray.formats.arrow_rows import row_sizes
from propray.formats.files.discovery import Part
from propray.formats.files.rejects import rejects_file
from propray.inference.shards import InMemoryRows, StoredShard, Totals, read_totals, write_shard
from propray.outputs.shards import check_unchanged
from propray.paths import AnyPath
from propray.record_columns import with_columns
from propray.records import FIELDS, SCHEMA, with_schema
from propray.text.units import without_blank_rows

ALL_ROWS = 2**62


class ShardSize(NamedTuple):
    """A shard ends with the row that reaches one of these limits."""

    rows: int
    characters: int
    other_bytes: int

    @classmethod
    def scaled(cls, scale: int) -> "ShardSize":
        """Return so many times the size of the shards in which `run` scores a model."""
        characters = scale * records.SHARD_CHARACTERS
        return cls(scale * records.SHARD_ROWS, characters, max(records.SHARD_BYTES, characters * (scale > 1)))

    def sizes_of(self, table: pa.Table) -> np.ndarray:
        """Return what each row counts towards each limit, as (limits, rows)."""
        # Counting characters costs as much as a fast model, whose shards need not be cut as `run` cuts.
        is_exact = self.characters <= records.GPU_SHARD_SCALE * records.SHARD_CHARACTERS
        texts = (pc.utf8_length if is_exact else pc.binary_length)(table["text"]).to_numpy()
        others = row_sizes(table.drop_columns(list(FIELDS)))
        return np.stack([np.ones(len(table), np.int64), texts, others])

    def share_of(self, tables: Iterable[pa.Table]) -> float:
        """Return the share of one shard that these rows fill."""
        return float((sum((self.sizes_of(table).sum(1) for table in tables), np.zeros(3)) / self).max())


class RowQueue:
    """The rows of a range, which are read as they are taken. `columns` widens to fit them."""

    def __init__(
        self,
        reading: InputSettings,
        one: Range,
        parts: Sequence[Part],
        columns: Columns,
        rejects: IO[str] | None = None,
    ) -> None:
        self.reader, self._reading, self._file = reading.reader(rejects=rejects), reading, parts[0].path
        self._blocks, self._block = self.reader.tables(parts, one.within), pa.table({})
        self._columns, self.own_columns = columns, Columns()
        """The types of this range's columns alone."""

    def take(self, rows: int, size: ShardSize | None = None) -> pa.Table | None:
        """Return the next rows, as many as `rows` and `size` allow, or None if there are no more."""
        taken, room = [], np.array(size)
        while rows and self.has_rows():
            count = min(rows, len(self._block))
            if size:
                sizes = size.sizes_of(self._block.slice(0, min(count, room[0])))
                count = sizes.shape[1]
                if (sizes.sum(1) >= room).any():
                    count = 1 + int((sizes.cumsum(1) < room[:, None]).all(0).sum())
                room -= sizes[:, :count].sum(1)
            taken.append(self._block.slice(0, count))
            self._block = self._block.slice(count)
            rows = 0 if size and (room <= 0).any() else rows - count
        fields = self._columns.fields()
        return pa.concat_tables(with_schema(table, fields) for table in taken) if taken else None

    def has_rows(self) -> bool:
        while not len(self._block) and (following := next(self._blocks, None)):
            part, block = following
            self._block = block if self._reading.unit == "row" else without_blank_rows(block)
            for columns in (self._columns, self.own_columns):
                columns.learn(block.schema, part.path)
        return bool(len(self._block))

    def with_predictions(self, taken: pa.Table | None, shard: StoredShard) -> pa.Table:
        """Return rows that were taken, with the predictions that the shard has stored for them."""
        rows, stored = taken and InMemoryRows(taken, self._reading.unit).read(), shard.read()
        if not (rows and text_bytes(rows).equals(text_bytes(stored))):
            raise DataError(
                f"{self._file} has changed since it was tagged, though its size and time have not. "
                "Touch it, and tag again."
            )
        # A model that labels texts leaves none of the input's labels in these fields.
        fields = self._reading.input_columns.writes.intersection(FIELDS)
        columns = {name: pa.nulls(len(rows), SCHEMA.field(name).type) for name in fields}
        return with_columns(rows, columns | {name: stored[name] for name in shard.predictions})


@dataclass(frozen=True)
class RangeStream:
    """The task of tagging a range. Shards that exist already are read past."""

    range: Range
    parts: Sequence[Part]
    reading: InputSettings
    size: ShardSize
    columns: list[list[str]]
    """The types that the input's other columns are known to have so far."""
    target: Target
    committed: dict[int, AnyPath]
    """The files of the shards that earlier commands have tagged, by their starts."""
    rejects: AnyPath
    expected_rows: int
    expected_shards: int

    def __str__(self) -> str:
        return f"a shard of {self.parts[0].path}"

    def steps(self) -> Iterator[OutputShard | Totals | Range]:
        """Yield each shard, or its totals if it exists, and at last the range as it has turned out."""
        start, shards, form, place = 0, {}, self.target.form, self.target.place
        earlier = self.range.shards
        known_starts = [*sorted({*self.committed, *earlier}), ALL_ROWS]
        with rejects_file(self.rejects) as rejects:
            queue = RowQueue(self.reading, self.range, self.parts, Columns([self.columns]), rejects)
            while queue.has_rows():
                name = shards[start] = earlier.get(start) or f"part-{self.range.name}-{start:09}.parquet"
                file = self.committed.get(start) or place(name)
                # An earlier attempt at this task may have committed it.
                if start in self.committed or file.is_file():
                    check_unchanged([file])
                    totals = read_totals(file)._replace(shard=name)
                    table = queue.take(totals.input_rows or totals.rows)
                    if not totals.form:
                        # The shard may lack columns that are now read from the input.
                        rows = queue.with_predictions(table, StoredShard(name, file, form.predictions))
                        write_shard(
                            form.of(rows, form.other_columns(rows)), totals, place(name), first_wins=False
                        )
                    yield totals
                else:
                    # A range that was split before is split alike, so that its names still sort in order.
                    until = known_starts[bisect(known_starts, start)]
                    table = queue.take(until - start, None if earlier else self.size)
                    yield OutputShard(InMemoryRows(table, self.reading.unit), file, name, self.target)
                start += len(table or ())
        columns = queue.own_columns.dump()
        yield replace(self.range, shards=shards, row_counts=queue.reader.row_counts, columns=columns)
