"""Presents the prepared pool as one sequence of units that workers read by position."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from propray.paths import AnyPath
from propray.pool.clean import GROUP_ROWS, slice_file
from propray.records import FIELDS
from propray.store.files import atomic_write, digest

SliceRange = tuple[int, int, int]
"""A slice's number, and the start and stop of a range of the units that deduplication left in it."""


def kept_rows_file(folder: AnyPath, number: int) -> AnyPath:
    """Return the file that lists the rows of a slice that deduplication or selection kept."""
    return folder / "kept" / f"{number:06}.npy"


def read_kept_rows(folder: AnyPath, number: int) -> np.ndarray:
    return read_array(kept_rows_file(folder, number))


def write_kept_rows(folder: AnyPath, number: int, rows: np.ndarray) -> None:
    write_array(kept_rows_file(folder, number), rows.astype(np.int32))


def read_array(path: AnyPath) -> Any:
    return np.load(io.BytesIO(path.read_bytes()))


def write_array(path: AnyPath, array: np.ndarray) -> None:
    with atomic_write(path) as draft, draft.open("wb") as file:
        np.save(file, array)


@dataclass(frozen=True)
class PoolRows:
    """A range of the pool's units that a worker can read by itself."""

    slices: AnyPath
    prepared: AnyPath
    ranges: Sequence[SliceRange]

    def __len__(self) -> int:
        return sum(stop - start for _, start, stop in self.ranges)

    def read(self, columns: Sequence[str] = tuple(FIELDS)) -> pa.Table:
        tables = []
        for number, start, stop in self.ranges:
            rows = read_kept_rows(self.prepared, number)[start:stop]
            groups = range(rows[0] // GROUP_ROWS, rows[-1] // GROUP_ROWS + 1)
            with slice_file(self.slices, number).open("rb") as raw, pq.ParquetFile(raw) as file:
                table = file.read_row_groups(groups, list(columns), use_threads=False)
            tables.append(table.take(rows - groups[0] * GROUP_ROWS))
        return pa.concat_tables(tables)


@dataclass(frozen=True)
class Pool:
    """The prepared pool, as a sequence of units. Positions past the last unit wrap round to the first."""

    slices: AnyPath
    prepared: AnyPath
    sizes: Sequence[int]
    """The number of units that deduplication, or selection after it, left in each slice."""
    digests: Sequence[str]
    report: dict[str, Any]
    """The pool's statistics, as they appear in `result.json`."""
    stages: Sequence[AnyPath]
    """The folders of the stages that produced the pool."""

    def __len__(self) -> int:
        return int(self._slice_starts[-1])

    def rows(self, start: int, stop: int) -> PoolRows:
        return PoolRows(self.slices, self.prepared, list(self._slice_ranges(start, stop)))

    def texts(self, start: int, stop: int) -> pa.Array:
        """Return the texts from `start` to `stop`, or to the pool's end if that comes first."""
        if start >= (stop := min(stop, len(self))):
            return pa.array([], pa.string())
        return self.rows(start, stop).read(["text"])["text"].combine_chunks()

    def slice_texts(self, number: int) -> pa.Array:
        return self.texts(*self._slice_starts[number : number + 2].tolist())

    def subset(self, positions: np.ndarray, folder: AnyPath) -> "Pool":
        """Return the pool of the units at these sorted positions, which are listed in `folder`."""
        groups = np.split(positions, np.searchsorted(positions, self._slice_starts[1:-1]))
        for number, group in enumerate(groups):
            if len(group):
                rows = read_kept_rows(self.prepared, number)[group - self._slice_starts[number]]
                write_kept_rows(folder, number, rows)
        digests = [digest(before, group.tolist()) for before, group in zip(self.digests, groups, strict=True)]
        return replace(self, prepared=folder, sizes=list(map(len, groups)), digests=digests)

    def positions_of(self, subset: "Pool") -> np.ndarray:
        """Return the position in this pool of each unit of one of its subsets."""
        positions = [
            self._slice_starts[number]
            + np.searchsorted(read_kept_rows(self.prepared, number), read_kept_rows(subset.prepared, number))
            for number in np.flatnonzero(subset.sizes).tolist()
        ]
        return np.concatenate(positions)

    def digest(self, start: int, stop: int) -> str:
        """Return a hash of the content of the units from `start` to `stop`.

        Hashing the content keeps silver valid after a change to the pool that leaves these units as they are.
        """
        return digest([(self.digests[number], *rest) for number, *rest in self._slice_ranges(start, stop)])

    @cached_property
    def _slice_starts(self) -> np.ndarray:
        return np.cumsum([0, *self.sizes])

    def _slice_ranges(self, start: int, stop: int) -> Iterator[SliceRange]:
        while start < stop:
            position = start % len(self)
            number = int(np.searchsorted(self._slice_starts, position, "right")) - 1
            first = position - int(self._slice_starts[number])
            count = min(stop - start, self.sizes[number] - first)
            yield number, first, first + count
            start += count
