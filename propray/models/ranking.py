"""Post-processing of a binary score. The result orders rows across languages, and is no probability."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.metrics.labels import auc

# Plainest first: on a tie the earlier value wins.
_NUDGES = (0.0, 0.5, 1.0, 1.5)
_FACTORS = sorted(np.arange(80, 126, 2) / 100, key=lambda factor: abs(factor - 1))


def nudged(scores: np.ndarray, trend: np.ndarray, weight: float) -> np.ndarray:
    """Moves each score the share `weight * |trend|` of its way to 0, or if its trend is upwards to 1."""
    return scores + weight * trend * np.where(trend < 0, scores, 1 - scores)


def ranked(
    scores: np.ndarray,
    trend: np.ndarray,
    languages: Sequence[str],
    nudge: float,
    multipliers: Mapping[str, float],
) -> np.ndarray:
    return nudged(scores, trend, nudge) * np.array([multipliers.get(own, 1.0) for own in languages])


def fitted(
    scores: np.ndarray,
    trend: np.ndarray,
    languages: Sequence[str],
    truth: np.ndarray,
    ranking_keys: Mapping[str, Any],
) -> dict[str, Any]:
    """`ranking_keys` with each `fit` replaced by what gives the best AUC, one value at a time."""

    def merit(own: dict[str, Any]) -> float:
        return auc(ranked(scores, trend, languages, **own), truth)

    best: dict[str, Any] = {
        key: plain if ranking_keys[key] == "fit" else ranking_keys[key]
        for key, plain in (("nudge", 0), ("multipliers", {}))
    }
    if ranking_keys["nudge"] == "fit":
        best = max(({**best, "nudge": nudge} for nudge in _NUDGES), key=merit)
    for language in 2 * sorted(set(languages) - {""}) if ranking_keys["multipliers"] == "fit" else ():
        tried = [{**best["multipliers"], language: float(factor)} for factor in _FACTORS]
        best = max(({**best, "multipliers": own} for own in tried), key=merit)
    return best
