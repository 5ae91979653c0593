"""Decides which gold and silver examples each step trains on, as a pure function of seed and step."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

GOLD, SILVER = 0, 1
_STEPS_PER_BUCKET = 32


class Draw(NamedTuple):
    """One example: its source, `GOLD` or `SILVER`, and its row there."""

    source: int
    row: int


class Mixer:
    """Draws batches in which gold makes up `gold_share`, to within one example over any run.

    Each source is read in shuffled passes, so no example comes twice before all have come once. The draws
    of 32 steps are mixed first, then sorted by length into batches, and the batches are shuffled.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        gold_share: Fraction,
        batch_size: int,
        steps: int,
        seed: int,
        length: Callable[[Draw], int],
    ) -> None:
        self._sizes = sizes
        self._gold_share = gold_share
        self._batch_size = batch_size
        self._steps = steps
        self._seed = seed
        self._length = length
        self._cached_bucket: tuple[int, list[list[Draw]]] = (-1, [])

    def batch(self, step: int) -> list[Draw]:
        """Return the global batch of a step, counted from 0, with the shortest example first."""
        bucket, position = divmod(step, _STEPS_PER_BUCKET)
        if self._cached_bucket[0] != bucket:
            self._cached_bucket = (bucket, self._draw_bucket(bucket))
        return self._cached_bucket[1][position]

    def _draw_bucket(self, bucket: int) -> list[list[Draw]]:
        steps = (bucket * _STEPS_PER_BUCKET, min((bucket + 1) * _STEPS_PER_BUCKET, self._steps))
        before, after = (self._counts_per_source(step * self._batch_size) for step in steps)
        draws = [
            Draw(source, row)
            for source in (GOLD, SILVER)
            for row in self._rows(source, np.arange(before[source], after[source]))
        ]
        random = np.random.default_rng([self._seed, bucket])
        # Shuffled first, or examples of equal length would stay grouped by source.
        draws = sorted((draws[index] for index in random.permutation(len(draws))), key=self._length)
        size = self._batch_size
        return [draws[index * size : (index + 1) * size] for index in random.permutation(len(draws) // size)]

    def _counts_per_source(self, drawn: int) -> tuple[int, int]:
        """Return how many of the first `drawn` draws are gold, and how many are silver."""
        gold = math.floor(drawn * self._gold_share)
        return gold, drawn - gold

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
