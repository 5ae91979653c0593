"""Presents the prepared pool as one sequence of units that workers read by position."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from propray.paths import AnyPath
from propray.pool.clean import GROUP_ROWS, slice_file
from propray.records import FIELDS
from propray.store.files import digest

SliceRange = tuple[int, int, int]
"""A slice's number, and the start and stop of a range of the units that deduplication left in it."""


def kept_rows_file(folder: AnyPath, number: int) -> AnyPath:
    """Return the file that lists the rows of a slice that deduplication kept."""
    return folder / "kept" / f"{number:06}.npy"


@dataclass(frozen=True)
class PoolRows:
    """A range of the pool's units that a worker can read by itself."""

    slices: AnyPath
    prepared: AnyPath
    ranges: Sequence[SliceRange]

    def __len__(self) -> int:
        return sum(stop - start for _, start, stop in self.ranges)

    def read(self) -> pa.Table:
        tables = []
        for number, start, stop in self.ranges:
            rows = np.load(io.BytesIO(kept_rows_file(self.prepared, number).read_bytes()))[start:stop]
            groups = range(rows[0] // GROUP_ROWS, rows[-1] // GROUP_ROWS + 1)
            with slice_file(self.slices, number).open("rb") as raw, pq.ParquetFile(raw) as file:
                table = file.read_row_groups(groups, list(FIELDS), use_threads=False)
            tables.append(table.take(rows - groups[0] * GROUP_ROWS))
        return pa.concat_tables(tables)


@dataclass(frozen=True)
class Pool:
    """The prepared pool, as a sequence of units. Positions past the last unit wrap round to the first."""

    slices: AnyPath
    prepared: AnyPath
    sizes: Sequence[int]
    """The number of units that deduplication left in each slice."""
    digests: Sequence[str]
    report: dict[str, Any]
    """The pool's statistics, as they appear in `result.json`."""
    stages: Sequence[AnyPath]
    """The folders of the stages that produced the pool."""

    def __len__(self) -> int:
        return int(self._slice_starts[-1])

    def rows(self, start: int, stop: int) -> PoolRows:
        return PoolRows(self.slices, self.prepared, list(self._slice_ranges(start, stop)))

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
