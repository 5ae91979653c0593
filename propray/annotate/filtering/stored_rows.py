"""Tagged rows that a filter chooses from: stored whole, or as predictions to join with the input."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Self

import pyarrow as pa

from propray.annotate.columns import Columns
from propray.annotate.forms import Form
from propray.annotate.plan import InputFiles, InputSettings, Plan, Range
from propray.annotate.stream import ALL_ROWS, RowQueue
from propray.errors import DataError
from propray.formats.annotations.prob_columns import Predictions, gathered_columns
from propray.formats.blocks import fields_of
from propray.formats.files import discovery, parquet
from propray.formats.files.column_types import for_parquet
from propray.formats.files.discovery import Part
from propray.formats.parsing import parsed
from propray.inference.shards import StoredShard, Totals, write_shard
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import ANSWERED_BY, CONFIDENCE, FIELDS, SCHEMA, Record, in_shards, to_table
from propray.store.files import digest

_SHARDS_IN_GROUP = 16


@dataclass(frozen=True)
class Group:
    """Consecutive shards, which one task reads."""

    shards: Sequence[StoredShard]

    def rows(self, wanted: Collection[int]) -> Iterator[tuple[int, pa.Table]]:
        """Yield the index and the whole rows of each `wanted` shard, in order."""
        return ((index, self.shards[index].read()) for index in sorted(wanted))


@dataclass(frozen=True)
class _ScoredRange(Group):
    """The shards of a range of the input, which hold only the predictions."""

    range: Range
    parts: Sequence[Part]
    reading: InputSettings

    def rows(self, wanted: Collection[int]) -> Iterator[tuple[int, pa.Table]]:
        queue = RowQueue(self.reading, self.range, self.parts, Columns([self.range.columns]))
        sizes = [stop - start for start, stop in pairwise([*self.range.shards, ALL_ROWS])]
        for index, size in enumerate(sizes[: max(wanted, default=-1) + 1]):
            table = queue.take(size)
            if index in wanted:
                yield index, queue.with_predictions(table, self.shards[index])


@dataclass(frozen=True)
class StoredRows:
    groups: Sequence[Group]
    columns: Sequence[pa.Field]
    """The input's other columns."""
    is_local: bool = False
    """Whether only this machine can read the rows."""

    @property
    def shards(self) -> list[StoredShard]:
        return [shard for group in self.groups for shard in group.shards]

    @property
    def key(self) -> str:
        return digest([shard.name for shard in self.shards])

    @classmethod
    def of_shards(cls, shards: Sequence[StoredShard]) -> Self:
        """Return the rows of shards that hold them whole, under one schema."""
        predictions = shards[0].predictions
        example = gathered_columns(parquet.schema(shards[0].file).empty_table(), predictions)
        firsts = range(0, len(shards), _SHARDS_IN_GROUP)
        groups = [Group(shards[first : first + _SHARDS_IN_GROUP]) for first in firsts]
        return cls(groups, Form(predictions).other_columns(example))

    @classmethod
    def of_scores(cls, plan: Plan, folder: AnyPath, files: InputFiles | None, is_local: bool = False) -> Self:
        """Return the rows whose predictions are in `folder`. Their texts need the input's `files`."""
        assert plan.reading
        groups = [
            _ScoredRange(
                [StoredShard(name, folder / name, plan.predictions) for name in one.shards.values()],
                one,
                files.parts_of(one) if files else [],
                plan.reading,
            )
            for one in plan.ranges
        ]
        return cls(groups, Columns(one.columns for one in plan.ranges).fields(), is_local)

    @classmethod
    def of_file(cls, file: AnyPath, version: str, predictions: Predictions, scratch: AnyPath) -> Self:
        """Return the rows of a file that `tag` wrote. Unless it is Parquet, they are copied to `scratch`."""
        name = f"part-000000-{version[:8]}-{{:09}}.parquet".format
        if file.suffix.lower() == ".parquet":
            groups = range(parquet.footer(file).num_row_groups)
            return cls.of_shards([StoredShard(name(group), file, predictions, group) for group in groups])
        source, columns, shards = Source(path=[str(file)]), Columns(), list[StoredShard]()
        rows = (pair for part in discovery.parts(source) for pair in parsed(part, source, labelled=True))
        own = _fields_of_predictions(predictions)
        groups_of_records = in_shards(_typed(row.place, record, predictions) for row, record in rows)
        # A file without rows still gives a shard, from which readers learn the columns.
        for records in chain([next(groups_of_records, [])], groups_of_records):
            others = [field for field in fields_of(records, str(file)) if field.name not in own]
            columns.learn(pa.schema(others), str(file))
            shards.append(StoredShard(name(len(shards)), scratch / name(len(shards)), predictions))
            table = to_table(records, [*map(for_parquet, others), *own.values()])
            write_shard(table, Totals(), shards[-1].file, first_wins=False)
        return cls([Group(shards)], columns.fields(), is_local=True)


def _fields_of_predictions(predictions: Predictions) -> dict[str, pa.Field]:
    """Return the fields of the predictions that a record holds among its other columns."""
    types = {field.name: field.type for field in SCHEMA}
    types |= {CONFIDENCE: pa.float32(), ANSWERED_BY: pa.string()}
    kinds = {name: prediction.kind for name, prediction in predictions.items() if name not in FIELDS}
    return {name: pa.field(name, types.get(kind, pa.float64())) for name, kind in kinds.items()}


def _typed(place: str, record: Record | str, predictions: Predictions) -> Record:
    """Return the record with the values of predictions in its columns, which a table holds as text."""
    if isinstance(record, str):
        raise DataError(f"{place}: {record}")
    columns: dict[str, Any] = dict(record.columns)
    for name, (kind, labels, _) in predictions.items():
        if kind == "probs" and f"{name}.{labels[0]}" in columns:
            cells = {label: columns.pop(f"{name}.{label}") for label in labels}
            columns[name] = {
                label: float(cell) for label, cell in cells.items() if cell not in (None, "")
            } or None
        elif isinstance(cell := columns.get(name), str):
            columns[name] = (cell if kind in ("label", ANSWERED_BY) else json.loads(cell)) if cell else None
    return replace(record, columns=columns)
