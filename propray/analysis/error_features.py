"""Finds the shallow features whose presence goes with a worse score, by Mann-Whitney's U."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats

from propray.analysis.outcomes import Outcome
from propray.text.units import words

FEWEST_ITEMS = 8
"""With a feature, and without it."""
_REACH = 80
"""Characters in which the two words before or after a span are looked for."""


def worsening_features(groups: Mapping[str, Sequence[Outcome]]) -> list[dict[str, Any]]:
    """Every feature tried in any group, worst first, with `p` and Holm's `corrected_p` over all of them."""
    found = [{"of": name, **own} for name, group in groups.items() if group for own in _tested(group)]
    found.sort(key=lambda own: (own["p"], own["feature"], own["where"]))
    bounds = np.array([own["p"] for own in found]) * np.arange(len(found), 0, -1)
    corrected = np.maximum.accumulate(bounds).clip(max=1).tolist()
    return [{**own, "corrected_p": p} for own, p in zip(found, corrected, strict=True)]


def lower_p(scores: np.ndarray, subsets: Sequence[Sequence[int]]) -> np.ndarray:
    """For each subset, the chance that a random one of its size ranks as low. Ties share their rank.

    Scores are mostly 0 and 1, which skews U. The normal curve would then make rare features look far more
    telling than they are, so the tail is that of a gamma curve with U's own skew.
    """
    ranks, total = stats.rankdata(scores), len(scores)
    if np.ptp(ranks) == 0:
        return np.ones(len(subsets))
    sizes = np.array([len(subset) for subset in subsets])
    sums = np.array([ranks[list(subset)].sum() for subset in subsets])
    reach = np.sqrt(sizes * (total - sizes) / (total - 1))
    continuity = np.diff(np.unique(ranks)).min() / 2
    skew = stats.skew(ranks) * (total - 2 * sizes) / (total - 2) / reach
    standard = (sums + continuity - sizes * ranks.mean()) / (reach * ranks.std())
    return stats.pearson3.sf(-standard, (-skew).clip(min=0))


def _tested(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, outcome in enumerate(outcomes):
        for key in set(_features(outcome)):
            holders[key].append(index)
    tried = {
        key: own for key, own in holders.items() if FEWEST_ITEMS <= len(own) <= len(outcomes) - FEWEST_ITEMS
    }
    scores = np.array([outcome.share for outcome in outcomes])
    chances = lower_p(scores, list(tried.values())).tolist() if tried else []
    for ((where, feature), own), p in zip(tried.items(), chances, strict=True):
        inside = float(scores[own].sum())
        yield {
            "feature": feature,
            "where": where,
            "count": len(own),
            "with": inside / len(own),
            "without": (float(scores.sum()) - inside) / (len(scores) - len(own)),
            "p": p,
        }


def _features(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Words, marks and pairs of them, in any letter case."""

    def cut(text: str) -> list[str]:
        return [text[start:end].casefold() for start, end in words(text)]

    text, span = outcome.text, outcome.span
    inside = cut(text[span.start : span.end] if span else text)
    yield from (("inside", own) for own in [*inside, *map(" ".join, pairwise(inside))])
    if span:
        before, after = (
            cut(text[max(0, span.start - _REACH) : span.start]),
            cut(text[span.end : span.end + _REACH]),
        )
        yield from (("before", " ".join(before[-size:])) for size in (1, 2) if before)
        yield from (("after", " ".join(after[:size])) for size in (1, 2) if after)
