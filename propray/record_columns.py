"""Reads and writes the columns of a table of records as flat arrays, with no Python object for each value."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propray.arrays import Ragged, bounds_of, flatten_lists, row_of_each
from propray.recipe.values import language_of, matches_language
from propray.records import PROBS, SPANS

Labels = Sequence[str | None]
"""A task's labels, or `[None]` for untyped spans."""


class Spans(NamedTuple):
    """The spans of some records, ordered by record, as one array for each field."""

    record: np.ndarray
    start: np.ndarray
    end: np.ndarray
    label: np.ndarray
    """The index of each span's label, or -1 if it has none of the task's."""
    score: np.ndarray

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray, labels: Labels) -> "Spans":
        spans, bounds = flatten_lists(column)
        start, end = (spans.field(name).to_numpy().astype(np.int64) for name in ("start", "end"))
        score = spans.field("score").fill_null(0).to_numpy()
        return cls(row_of_each(bounds), start, end, label_indices(spans.field("label"), labels), score)

    def to_arrow(self, records: int, labels: Labels, probs: pa.Array | None = None) -> pa.Array:
        """Return a column with the spans of each of this many records."""
        fields = [
            pa.array(self.start, pa.int32()),
            pa.array(self.end, pa.int32()),
            pa.array(labels, pa.string()).take(self.label),
            pa.array(self.score.astype(np.float32)),
            pa.nulls(len(self.start), PROBS) if probs is None else probs,
        ]
        spans = pa.StructArray.from_arrays(fields, fields=list(SPANS.value_type))
        return pa.ListArray.from_arrays(self.bounds(records).astype(np.int32), spans)

    def bounds(self, records: int) -> np.ndarray:
        return bounds_of(np.bincount(self.record, minlength=records))

    def take(self, indices: np.ndarray) -> "Spans":
        return Spans(*(field[indices] for field in self))

    def merged(self, gap: int = -1) -> "Spans":
        """Do for each record what `records.merge_spans` does."""
        if not len(self.start):
            return self
        spans = self.take(np.lexsort((self.end, self.start, self.label, self.record)))
        is_new_group = (np.diff(spans.record, prepend=-1) != 0) | (np.diff(spans.label, prepend=-2) != 0)
        # Each record and label gets a stretch of one number line, so that no group reaches the next.
        shift = np.cumsum(is_new_group) * (int(spans.end.max()) + abs(gap) + 2)
        reached = np.maximum.accumulate(spans.end + shift)
        firsts = np.flatnonzero(np.append(True, (spans.start + shift)[1:] - reached[:-1] > gap))
        joined = spans.take(firsts)
        joined = joined._replace(
            end=np.maximum.reduceat(spans.end, firsts), score=np.maximum.reduceat(spans.score, firsts)
        )
        return joined.take(np.lexsort((spans.end[firsts], joined.start, joined.record)))


def label_indices(names: pa.Array | pa.ChunkedArray, labels: Labels) -> np.ndarray:
    """Return the index of each name in `labels`, or -1 if it is not there."""
    indices = pc.index_in(names, value_set=pa.array(labels, pa.string()))
    return indices.fill_null(-1).to_numpy().astype(np.int64)


def probs_to_arrow(table: np.ndarray, labels: Labels, columns: np.ndarray | None = None) -> pa.Array:
    """Return a map from label to probability for each row of `table`.

    `columns` has the index of the label of each value, if the rows do not hold all `labels` in order.
    """
    values, bounds = Ragged.from_table(table.astype(np.float32))
    indices = np.broadcast_to(np.arange(len(labels)) if columns is None else columns, table.shape)
    keys = pa.array(labels, pa.string()).take(indices.reshape(-1))
    return pa.MapArray.from_arrays(bounds.astype(np.int32), keys, values, type=PROBS)


def probs_to_struct(table: np.ndarray, labels: Sequence[str], is_null: np.ndarray | None = None) -> pa.Array:
    """Return the rows of `table` as a struct with a field for each label, as outputs store them."""
    fields = list(map(pa.array, np.ascontiguousarray(table.T, np.float32)))
    return pa.StructArray.from_arrays(fields, labels, mask=None if is_null is None else pa.array(is_null))


def probs_from_arrow(column: pa.Array | pa.ChunkedArray, labels: Labels) -> np.ndarray:
    """Return a column of maps or structs as a table (rows, labels), with 0 for what a row lacks."""
    if pa.types.is_struct(column.type):
        return np.stack([np.asarray(pc.struct_field(column, [label]).fill_null(0)) for label in labels], 1)
    pairs, bounds = flatten_lists(column.cast(pa.list_(PROBS.field(0))))
    # Labels that are not the task's land in an extra last column.
    table = np.zeros((len(column), len(labels) + 1), np.float32)
    table[row_of_each(bounds), label_indices(pairs.field(0), labels)] = pairs.field(1).fill_null(0)
    return table[:, :-1]


def with_columns(rows: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """Return the table with these columns in place of those of the same names, or else at its end."""
    for name, column in columns.items():
        index = rows.schema.get_field_index(name)
        rows = rows.append_column(name, column) if index < 0 else rows.set_column(index, name, column)
    return rows


def languages_of(rows: pa.Table) -> tuple[list[str], np.ndarray]:
    """Return the base language of each distinct `lang`, and the index among those of each row's."""
    codes = pc.unique(rows["lang"]).to_pylist()
    return list(map(language_of, codes)), label_indices(rows["lang"], codes)


def in_languages(rows: pa.Table, languages: Collection[str]) -> np.ndarray:
    """Return whether each row has one of the languages. An empty collection matches every row."""
    present, indices = languages_of(rows)
    return np.array([matches_language(language, languages) for language in present], bool)[indices]


def count_labels(column: pa.ChunkedArray) -> dict[str, int]:
    """Count the labels in a column of labels, of lists of labels or of spans."""
    labels = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    labels = pc.struct_field(labels, "label") if pa.types.is_struct(labels.type) else labels
    return {pair["values"]: pair["counts"] for pair in pc.value_counts(labels.drop_null()).to_pylist()}


def marked_characters(columns: Sequence[pa.ChunkedArray]) -> int:
    """Return the number of characters that lie in any span of their record, in any of the columns."""
    if not columns:
        return 0
    fields = zip(*(Spans.from_arrow(column, []) for column in columns), strict=True)
    spans = Spans(*map(np.concatenate, fields)).merged()
    return int((spans.end - spans.start).sum())
