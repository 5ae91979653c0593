"""Rows of different lengths as flat arrays. Tagging and training hold tokens, words and spans this way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Ragged(NamedTuple):
    """Rows of any lengths. Row i is `values[bounds[i]:bounds[i + 1]]`, as in an Arrow list."""

    values: np.ndarray
    bounds: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Any) -> "Ragged":
        return cls(values, bounds_of(lengths))

    @classmethod
    def from_table(cls, table: np.ndarray) -> "Ragged":
        """Return the rows of a two-dimensional array."""
        return cls(table.reshape(-1), np.arange(len(table) + 1) * table.shape[1])

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        values = [part.values for part in parts if len(part.values)] or [parts[0].values]
        return cls.from_lengths(np.concatenate(values), np.concatenate([part.lengths for part in parts]))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def row_count(self) -> int:
        return len(self.bounds) - 1

    def row(self, index: int) -> np.ndarray:
        return self.values[self.bounds[index] : self.bounds[index + 1]]

    def take(self, rows: np.ndarray) -> "Ragged":
        """Return the rows with these indices, in that order."""
        return slices(self.values, self.bounds[rows], self.bounds[rows + 1])

    def reduce(self, function: np.ufunc, empty: float) -> np.ndarray:
        """Reduce each row with a function such as `np.minimum`. A row without values gives `empty`."""
        reduced, is_filled = np.full(self.row_count, empty, self.values.dtype), self.lengths > 0
        reduced[is_filled] = function.reduceat(self.values, self.bounds[:-1][is_filled])
        return reduced

    def to_arrow(self) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.bounds.astype(np.int32), self.values)


Examples = dict[str, Ragged]
"""Windows of tokens, as one row of each array. `input_ids` is always there."""


def take_examples(examples: Examples, rows: np.ndarray) -> Examples:
    return {name: array.take(rows) for name, array in examples.items()}


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    """Join sets of examples. Those that lack an array get empty rows in it."""

    def empty_rows(part: Examples) -> Ragged:
        return Ragged(np.empty(0), np.zeros_like(part["input_ids"].bounds))

    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: Ragged.concatenate([part.get(name) or empty_rows(part) for part in parts]) for name in names
    }


def bounds_of(lengths: Any) -> np.ndarray:
    """Return where each row starts, followed by the sum of all lengths."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def row_of_each(bounds: np.ndarray) -> np.ndarray:
    """Return, for each value, the index of the row that holds it."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def ranges(starts: np.ndarray, stops: np.ndarray) -> Ragged:
    """Return `range(start, stop)` for each pair, as one row each."""
    lengths = stops - starts
    bounds = bounds_of(lengths)
    return Ragged(np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1]), bounds)


def slices(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Ragged:
    """Return `values[start:stop]` for each pair, as one row each."""
    indices, bounds = ranges(starts, stops)
    return Ragged(values.take(indices, axis=0), bounds)


def flatten_lists(column: pa.ChunkedArray | pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the items of an Arrow column of lists, and each row's bounds. A null counts as empty."""
    lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return lists.flatten(), bounds_of(pc.list_value_length(lists).fill_null(0).to_numpy())
