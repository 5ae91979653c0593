"""Finds exactly the best share of any number of scores, with a bounded amount of them in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_DIGIT_BITS = 16
_SIGN = np.uint64(1 << 63)


class Threshold(NamedTuple):
    """A shard keeps its scores above `score`, and the first `ties` of those that equal it."""

    score: float
    ties: int

    def passes(self, scores: np.ndarray) -> np.ndarray:
        is_tied = scores == self.score
        return (scores > self.score) | (is_tied & (np.cumsum(is_tied) <= self.ties))


def thresholds(shard_scores: Iterable[tuple[int, np.ndarray]], share: float) -> list[Threshold]:
    """Return the threshold of each shard, given its index and its scores in any order.

    Together they keep `share` of the scores, rounded but at least one. Ties go to the earlier rows. The
    scores wait in a temporary file, and the cut is found a digit at a time, as in a radix sort.
    """
    places: dict[int, tuple[int, int]] = {}
    with tempfile.TemporaryFile() as file:
        for index, scores in shard_scores:
            places[index] = (file.tell(), 8 * len(scores))
            file.write(_ordered_keys(scores).tobytes())

        def keys_by_shard() -> Iterator[np.ndarray]:
            for _, (start, size) in sorted(places.items()):
                file.seek(start)
                yield np.frombuffer(file.read(size), np.uint64)

        total = file.tell() // 8
        if not total:
            return [Threshold(np.inf, 0)] * len(places)
        wanted, prefix = max(1, round(share * total)), 0
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            counts = np.zeros(2**_DIGIT_BITS, np.int64)
            for keys in keys_by_shard():
                leading = keys >> np.uint64(shift)
                digits = leading[leading >> np.uint64(_DIGIT_BITS) == prefix] % 2**_DIGIT_BITS
                np.add.at(counts, digits, 1)
            from_top = np.cumsum(counts[::-1])
            rank = int(np.searchsorted(from_top, wanted))
            wanted -= int(from_top[rank - 1]) if rank else 0
            prefix = prefix << _DIGIT_BITS | (2**_DIGIT_BITS - 1 - rank)
        score, found = _score_of(np.uint64(prefix)), []
        for keys in keys_by_shard():
            found.append(Threshold(score, min(wanted, int((keys == prefix).sum()))))
            wanted -= found[-1].ties
    return found


def _ordered_keys(scores: np.ndarray) -> np.ndarray:
    """Return unsigned integers that sort as the scores do. Adding 0 turns -0.0 into 0.0."""
    bits = (scores.astype(np.float64) + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _score_of(key: np.uint64) -> float:
    return float((key ^ _SIGN if key & _SIGN else ~key).view(np.float64))
