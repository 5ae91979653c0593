"""Divides a corpus into strata of a score, and draws rows from them, in memory that does not grow with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

DROPPED, KEPT = 0, 1
_SAMPLED_SCORES = 200_000
"""So many scores from each side of the cut decide where the bins end."""
_BINS = 40
_KEPT_STRATA_ENDS = (0.25, 0.5, 0.75)
_DROPPED_STRATA_ENDS = (0.5, 2, 8)
"""Where the strata end, counted from the highest score down, as multiples of the number of kept rows."""


class Scored(NamedTuple):
    """Consecutive rows of the corpus."""

    scores: np.ndarray
    """The number that ranks the rows, as float64. It is minus infinity where no cut could keep the row."""
    is_kept: np.ndarray


Corpus = Callable[[], Iterable[Scored]]
"""A function that starts a pass over all rows, in the same order each time."""


class Emphasis(NamedTuple):
    """Where the sample is concentrated."""

    kept_share: float
    """The share of it that comes from above the cut."""
    top_weight: float
    """How many times as likely a row is to be drawn in the upper half of the kept rows as in the lower."""


FOR_A_CLASS = Emphasis(0.65, 1)
FOR_ACCURACY = Emphasis(0.95, 2.5)
"""Below a cut by confidence no class is being missed, and a high accuracy takes many answers to show."""


class Drawn(NamedTuple):
    position: int
    """The row's number in the corpus, counted from 0."""
    side: int
    bin: int


@dataclass(frozen=True)
class Design:
    """The number of rows in fine bins of the score, on each side of the cut.

    A stratum is a run of bins on one side, within which every row is as likely to be drawn. The bins are
    finer so that the size of many other cuts is known exactly.
    """

    edges: np.ndarray
    """Ascending scores. Bin b holds those from `edges[b - 1]` up to, but not including, `edges[b]`."""
    sizes: np.ndarray
    """The number of rows, as (side, bin)."""
    strata: np.ndarray
    """The number of each bin's stratum, as (side, bin)."""

    def by_stratum(self, counts: np.ndarray) -> np.ndarray:
        """Sum counts of (side, bin) over each stratum."""
        return np.bincount(self.strata.ravel(), counts.ravel(), self.strata.max() + 1)

    def count(self, rows: Sequence[Drawn]) -> np.ndarray:
        """Return how many of the rows lie in each (side, bin)."""
        counts = np.zeros_like(self.sizes)
        for row in rows:
            counts[row.side, row.bin] += 1
        return counts

    def bins_of(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, scores, "right")

    def side(self, side: int) -> np.ndarray:
        """Return a mask of the bins on one side of the audited cut."""
        return np.broadcast_to(np.arange(2)[:, None] == side, self.sizes.shape)

    def from_edge(self, edge: int) -> np.ndarray:
        """Return a mask of the bins whose scores are at least `edges[edge]`, on either side."""
        return np.broadcast_to(np.arange(self.sizes.shape[1]) > edge, self.sizes.shape)


def design_for(corpus: Corpus) -> Design:
    """Find the bins and the strata, in two passes."""
    rng, samples, totals = np.random.default_rng(0), [_Smallest(_SAMPLED_SCORES) for _ in range(2)], [0, 0]
    for scores, is_kept in corpus():
        priorities = rng.random(len(scores))
        for side, sample in enumerate(samples):
            is_own = is_kept == side
            sample.add(priorities[is_own], scores[is_own])
            totals[side] += int(is_own.sum())
    dropped, kept = (sample.values() for sample in samples)
    edges = np.unique(
        [
            *_edges(dropped, totals[DROPPED], totals[KEPT], np.empty(0)),
            *_edges(kept, totals[KEPT], totals[KEPT], dropped),
        ]
    )
    sizes = np.zeros((2, len(edges) + 1), np.int64)
    for scores, is_kept in corpus():
        np.add.at(sizes, (is_kept.astype(int), np.searchsorted(edges, scores, "right")), 1)
    # A bin belongs to the stratum in which its middle row lies.
    middles = (np.cumsum(sizes[:, ::-1], 1)[:, ::-1] - sizes / 2) / max(1, totals[KEPT])
    strata = [
        np.searchsorted(_DROPPED_STRATA_ENDS, middles[DROPPED]) + len(_KEPT_STRATA_ENDS) + 1,
        np.searchsorted(_KEPT_STRATA_ENDS, middles[KEPT]),
    ]
    return Design(edges, sizes, np.array(strata))


def draw(
    corpus: Corpus,
    design: Design,
    rows: int,
    emphasis: Emphasis,
    seed: int,
    earlier: Sequence[Drawn] = (),
    left_out: Sequence[Drawn] = (),
) -> list[Drawn]:
    """Draw up to `rows` rows that are neither `earlier` nor `left_out`, in the corpus's order."""
    available = replace(design, sizes=design.sizes - design.count(left_out))
    wanted = allocation(available, rows, emphasis, earlier)
    rng, taken = np.random.default_rng(seed), np.array([row.position for row in (*earlier, *left_out)])
    samples, start = list(map(_Smallest, wanted)), 0
    for scores, is_kept in corpus():
        positions, bins = start + np.arange(len(scores)), design.bins_of(scores)
        strata = np.where(np.isin(positions, taken), -1, design.strata[is_kept.astype(int), bins])
        priorities, described = rng.random(len(scores)), np.column_stack([positions, is_kept, bins])
        for stratum, sample in enumerate(samples):
            sample.add(priorities[strata == stratum], described[strata == stratum])
        start += len(scores)
    return sorted(Drawn(*row) for sample in samples for row in sample.values().tolist())


def allocation(design: Design, rows: int, emphasis: Emphasis, earlier: Sequence[Drawn] = ()) -> np.ndarray:
    """Return how many of the rows each stratum gives.

    After one for each, they are dealt out in proportion to the strata's weights, by Sainte-Laguë's method.
    """
    taken = design.by_stratum(design.count(earlier))[:, None]
    turns = taken + np.arange(min(rows, design.sizes.sum()))
    claims = _weights(design, emphasis)[:, None] / (2 * turns + 1) + (turns == 0)
    is_available = turns < design.by_stratum(design.sizes)[:, None]
    winners = np.argsort(-claims[is_available], kind="stable")[:rows]
    return np.bincount(is_available.nonzero()[0][winners], minlength=len(taken))


def _weights(design: Design, emphasis: Emphasis) -> np.ndarray:
    """Return each stratum's share of the sample.

    Below the cut, half of the draws are even, since the largest stratum limits the bound on recall. The
    others go to the strata nearest the cut, where most missed rows are, and which a wider cut would add.
    """
    kept, dropped = (design.by_stratum(design.sizes * design.side(side)) for side in (KEPT, DROPPED))
    kept[: len(_KEPT_STRATA_ENDS) // 2 + 1] *= emphasis.top_weight
    half = (1 - emphasis.kept_share) / 2
    nearness = (dropped > 0) * 0.5 ** np.arange(len(dropped))
    parts = [(kept, emphasis.kept_share), (dropped, half), (nearness, half)]
    return np.sum([share * part / (part.sum() or 1) for part, share in parts], axis=0)


def _edges(sample: np.ndarray, total: int, kept: int, others: np.ndarray) -> list[float]:
    """Return short decimals that divide one side's scores, most finely where they are highest.

    The last edge lies above any lower score among the `others`, so that the audited cut is an edge too.
    """
    scores = np.sort(sample)[::-1]
    if not len(scores):
        return []
    near_top = np.geomspace(min(1, max(1, kept) / total) / _BINS, 1, 2 * _BINS)
    ranks = np.ceil(np.concatenate([np.arange(1, _BINS + 1) / _BINS, near_top]) * len(scores)).astype(int) - 1
    edges = []
    for rank in np.unique(ranks):
        if np.isfinite(score := scores[rank]):
            lower = scores[rank + rank // 200 + 1 :]
            lower = lower if (lower < score).any() else others
            lower = lower[np.isfinite(lower) & (lower < score)]
            edges.append(shortest_between(lower.max() if len(lower) else score - abs(score) / 100, score))
    return edges


def shortest_between(low: float, high: float) -> float:
    """Return a number of few digits above `low` and up to `high`, or else `high`.

    Scores are mostly stored as float32, and `--keep` compares in that type. So the number must lie in the
    same place among such scores whether or not it is rounded to one.
    """
    for digits in range(1, 10):
        for near in (high, (low + high) / 2):
            number = float(f"{near:.{digits}g}")
            if low < number <= high and float(np.float32(number)) >= number:
                return number
    return float(high)


class _Smallest:
    """The values with the `size` smallest priorities. With random priorities, they are a random sample."""

    def __init__(self, size: int) -> None:
        self._size, self._limit, self._held = size, np.inf, 0
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, priorities: np.ndarray, values: np.ndarray) -> None:
        if (passes := priorities < self._limit).any() and self._size:
            self._parts.append((priorities[passes], values[passes]))
            self._held += passes.sum()
            if self._held > 2 * self._size:
                self._trim()

    def values(self) -> np.ndarray:
        return self._trim() if self._parts else np.empty(0)

    def _trim(self) -> np.ndarray:
        priorities, values = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.argsort(priorities)[: self._size]
        self._parts, self._held = [(priorities[order], values[order])], len(order)
        if len(order) == self._size:
            self._limit = priorities[order[-1]]
        return values[order]
