"""Decides which examples of each source each step trains on, as a pure function of seed and step."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

_STEPS_PER_BUCKET = 32


class Draw(NamedTuple):
    """One example: the number of its source, and its row there."""

    source: int
    row: int


class Mixer:
    """Draws batches in which each source has its share. Over any run, the first is off by under one example.

    Each source is read in shuffled passes, so no example comes twice before all have come once. The draws
    of 32 steps are mixed first, then sorted by length into batches, and the batches are shuffled.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        shares: Sequence[Fraction],
        batch_size: int,
        steps: int,
        seed: int,
        length: Callable[[Draw], int],
    ) -> None:
        self._sizes = sizes
        self._shares = shares
        self._batch_size = batch_size
        self._steps = steps
        self._seed = seed
        self._length = length
        self._cached_bucket: tuple[int, list[list[Draw]]] = (-1, [])

    def batch(self, step: int) -> list[Draw]:
        """Return the global batch of a step, counted from 0, with the shortest example first."""
        bucket, position = divmod(step, _STEPS_PER_BUCKET)
        # The cache is read once, since another thread may replace it.
        if (cached := self._cached_bucket)[0] != bucket:
            cached = self._cached_bucket = (bucket, self._draw_bucket(bucket))
        return cached[1][position]

    def _draw_bucket(self, bucket: int) -> list[list[Draw]]:
        steps = (bucket * _STEPS_PER_BUCKET, min((bucket + 1) * _STEPS_PER_BUCKET, self._steps))
        before, after = (self._counts_per_source(step * self._batch_size) for step in steps)
        draws = [
            Draw(source, row)
            for source in range(len(self._sizes))
            for row in self._rows(source, np.arange(before[source], after[source]))
        ]
        random = np.random.default_rng([self._seed, bucket])
        # Shuffled first, or examples of equal length would stay grouped by source.
        draws = sorted((draws[index] for index in random.permutation(len(draws))), key=self._length)
        size = self._batch_size
        return [draws[index * size : (index + 1) * size] for index in random.permutation(len(draws) // size)]

    def _counts_per_source(self, drawn: int) -> list[int]:
        """Return how many of the first `drawn` draws come from each source.

        Each source takes its part of what the earlier ones left, so no count ever falls as `drawn` grows.
        """
        counts, share_left = [], Fraction(1)
        for share in self._shares:
            counts.append(math.floor(drawn * share / share_left) if share else 0)
            drawn, share_left = drawn - counts[-1], share_left - share
        return counts

    def _rows(self, source: int, counters: np.ndarray) -> list[int]:
        """Return the row for each of a source's draws, which `counters` numbers from 0 across all passes."""
        passes, positions = np.divmod(counters, max(1, self._sizes[source]))
        rows = []
        for number in np.unique(passes).tolist():
            keys = np.random.default_rng([self._seed, source, number, 1]).integers(
                2**63, size=6, dtype=np.uint64
            )
            rows += _permute(positions[passes == number], self._sizes[source], keys).tolist()
        return rows


def steps_to_read_silver(silver: int, gold_share: Fraction, batch_size: int) -> int:
    """Return the number of steps that one pass over `silver` examples takes."""
    return math.ceil(silver / (1 - gold_share) / batch_size)


def _permute(positions: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """Return where a keyed permutation of `range(size)` sends `positions`, with no table of that size.

    A Feistel network permutes the next power of four, and is applied again to what lands outside.
    """
    bits = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << bits) - np.uint64(1)
    values = positions.astype(np.uint64)
    pending = np.ones(len(values), bool)
    while pending.any():
        left, right = values[pending] >> bits, values[pending] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ ((mixed >> np.uint64(32)) & mask)
        values[pending] = (left << bits) | right
        pending = values >= size
    return values
