"""The prepared pool, as one sequence of units that workers read by position."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from propray.paths import AnyPath
from propray.pool.clean import GROUP_ROWS, slice_file
from propray.records import FIELDS, Record, from_table
from propray.store.files import digest

Stretch = tuple[int, int, int]
"""A slice, and a range of the units that deduplication left in it."""


def kept_file(folder: AnyPath, number: int) -> AnyPath:
    return folder / "kept" / f"{number:06}.npy"


@dataclass(frozen=True)
class PoolRows:
    slices: AnyPath
    prepared: AnyPath
    stretches: Sequence[Stretch]

    def __len__(self) -> int:
        return sum(stop - start for _, start, stop in self.stretches)

    def read(self) -> list[Record]:
        records = []
        for number, start, stop in self.stretches:
            rows = np.load(io.BytesIO(kept_file(self.prepared, number).read_bytes()))[start:stop]
            groups = range(rows[0] // GROUP_ROWS, rows[-1] // GROUP_ROWS + 1)
            with slice_file(self.slices, number).open("rb") as raw, pq.ParquetFile(raw) as file:
                table = file.read_row_groups(groups, list(FIELDS), use_threads=False)
            records += from_table(table.take(rows - groups[0] * GROUP_ROWS))
        return records


@dataclass(frozen=True)
class Pool:
    """Positions past the last unit wrap round to the first."""

    slices: AnyPath
    prepared: AnyPath
    sizes: Sequence[int]
    digests: Sequence[str]
    report: dict[str, Any]
    """What `result.json` says of the pool."""
    stages: Sequence[AnyPath]
    """The folders of the stages that it came from."""

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def rows(self, start: int, stop: int) -> PoolRows:
        return PoolRows(self.slices, self.prepared, list(self._stretches(start, stop)))

    def digest(self, start: int, stop: int) -> str:
        """Of the units' content, so silver outlives a change to the pool that leaves them as they are."""
        return digest([(self.digests[number], *rest) for number, *rest in self._stretches(start, stop)])

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0, *self.sizes])

    def _stretches(self, start: int, stop: int) -> Iterator[Stretch]:
        while start < stop:
            position = start % len(self)
            number = int(np.searchsorted(self._firsts, position, "right")) - 1
            first = position - int(self._firsts[number])
            count = min(stop - start, self.sizes[number] - first)
            yield number, first, first + count
            start += count
