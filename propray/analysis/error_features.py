"""Finds the shallow features whose presence goes with a worse score, by Mann-Whitney's U.

Items of one document tend to fail together, so a feature's items count for fewer as far as they do.
Otherwise any word of one hard document would stand out.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats

from propray.analysis.intervals import holm
from propray.analysis.outcomes import Outcome
from propray.text.units import words

MIN_ITEMS = 8
"""A feature is tested only if at least this many items have it, and as many lack it."""
_CONTEXT_CHARACTERS = 80
"""The number of characters on each side of a span that are searched for its two neighbouring words."""


def worsening_features(groups: Mapping[str, Sequence[Outcome]]) -> list[dict[str, Any]]:
    """Return every feature that was tested in any group, most significant first.

    Each has its `p`, and a `corrected_p` from Holm's correction over the features of all groups.
    """
    features = [
        {"of": name, **feature}
        for name, group in groups.items()
        if group
        for feature in _test_features(group)
    ]
    features.sort(key=lambda feature: (feature["p"], feature["feature"], feature["where"]))
    corrected = holm([feature["p"] for feature in features])
    return [{**feature, "corrected_p": p} for feature, p in zip(features, corrected, strict=True)]


def lower_tail_p_values(
    scores: np.ndarray, documents: Sequence[str], subsets: Sequence[Sequence[int]]
) -> np.ndarray:
    """Return, for each subset of indices, the chance that a random subset of its size ranks as low.

    Ties share their rank. Scores are mostly 0 and 1, which skews U. A normal approximation would then make
    rare features look far more significant than they are, so the tail comes from a gamma distribution with
    the same skew as U.
    """
    ranks, total = stats.rankdata(scores), len(scores)
    if np.ptp(ranks) == 0:
        return np.ones(len(subsets))
    standardized, numbers = stats.zscore(ranks), np.unique(documents, return_inverse=True)[1]
    sizes = np.array([_effective_size(standardized[list(one)], numbers[list(one)]) for one in subsets])
    rank_sums = sizes * np.array([ranks[list(subset)].mean() for subset in subsets])
    size_factor = np.sqrt(sizes * (total - sizes) / (total - 1))
    continuity = np.diff(np.unique(ranks)).min() / 2
    skew = stats.skew(ranks) * (total - 2 * sizes) / (total - 2) / size_factor
    z_scores = (rank_sums + continuity - sizes * ranks.mean()) / (size_factor * ranks.std())
    return stats.pearson3.sf(-z_scores, (-skew).clip(min=0))


def _effective_size(deviations: np.ndarray, documents: np.ndarray) -> float:
    """Return how many independent items would give a mean as steady as that of these standardized ones.

    The variance of their sum includes the products of the items that share a document.
    """
    within = (np.bincount(documents, deviations) ** 2).sum() - (deviations**2).sum()
    return max(1, len(deviations) ** 2 / (len(deviations) + max(0, within)))


def _test_features(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    """Yield the mean score with and without each feature that can be tested, and its p-value."""
    indices_by_feature: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, outcome in enumerate(outcomes):
        for key in set(_features(outcome)):
            indices_by_feature[key].append(index)
    testable = {
        key: indices
        for key, indices in indices_by_feature.items()
        if MIN_ITEMS <= len(indices) <= len(outcomes) - MIN_ITEMS
    }
    scores = np.array([outcome.share for outcome in outcomes])
    documents = [outcome.document for outcome in outcomes]
    p_values = lower_tail_p_values(scores, documents, list(testable.values())).tolist() if testable else []
    for ((where, feature), indices), p in zip(testable.items(), p_values, strict=True):
        sum_with = float(scores[indices].sum())
        yield {
            "feature": feature,
            "where": where,
            "count": len(indices),
            "with": sum_with / len(indices),
            "without": (float(scores.sum()) - sum_with) / (len(scores) - len(indices)),
            "p": p,
        }


def _features(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Yield (where, feature) for the case-folded words, punctuation marks and bigrams of an outcome.

    `where` is `inside` the span or text, or else directly `before` or `after` the span.
    """

    def tokenize(text: str) -> list[str]:
        return [text[start:end].casefold() for start, end in words(text)]

    text, span = outcome.text, outcome.span
    inside = tokenize(text[span.start : span.end] if span else text)
    yield from (("inside", feature) for feature in [*inside, *map(" ".join, pairwise(inside))])
    if span:
        before, after = (
            tokenize(text[max(0, span.start - _CONTEXT_CHARACTERS) : span.start]),
            tokenize(text[span.end : span.end + _CONTEXT_CHARACTERS]),
        )
        yield from (("before", " ".join(before[-size:])) for size in (1, 2) if before)
        yield from (("after", " ".join(after[:size])) for size in (1, 2) if after)
