"""Post-processes a binary score. The result orders rows across languages, and is not a probability."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.metrics.labels import auc

# The value that changes least comes first, because the earlier value wins a tie.
_NUDGES = (0.0, 0.5, 1.0, 1.5)
_FACTORS = sorted(np.arange(80, 126, 2) / 100, key=lambda factor: abs(factor - 1))


def apply_trend(scores: np.ndarray, trend: np.ndarray, weight: float) -> np.ndarray:
    """Move each score the share `weight * |trend|` of its way to 0, or to 1 if its trend is upwards.

    The trend is a score's mean change over the rounds. The Jigsaw winners' formula for a rise lacks the
    weight on its last term, so that above a weight of 1 a rise can lower a score. The two agree at 1.
    """
    return scores + weight * trend * np.where(trend < 0, scores, 1 - scores)


def ranked(
    scores: np.ndarray,
    trend: np.ndarray,
    languages: Sequence[str],
    nudge: float,
    multipliers: Mapping[str, float],
) -> np.ndarray:
    """Return the ranking scores: each nudged score times the multiplier of its language."""
    return apply_trend(scores, trend, nudge) * np.array(
        [multipliers.get(language, 1.0) for language in languages]
    )


def fitted(
    scores: np.ndarray,
    trend: np.ndarray,
    languages: Sequence[str],
    truth: np.ndarray,
    ranking_keys: Mapping[str, Any],
) -> dict[str, Any]:
    """Return `ranking_keys` with each `fit` replaced by the value with the best AUC, one at a time."""

    def auc_with(parameters: dict[str, Any]) -> float:
        return auc(ranked(scores, trend, languages, **parameters), truth)

    best: dict[str, Any] = {
        key: neutral if ranking_keys[key] == "fit" else ranking_keys[key]
        for key, neutral in (("nudge", 0), ("multipliers", {}))
    }
    if ranking_keys["nudge"] == "fit":
        best = max(({**best, "nudge": nudge} for nudge in _NUDGES), key=auc_with)
    if ranking_keys["multipliers"] == "fit":
        # Two passes, since the best multiplier for one language depends on those of the others.
        for language in 2 * sorted(set(languages) - {""}):
            candidates = [{**best["multipliers"], language: float(factor)} for factor in _FACTORS]
            best = max(({**best, "multipliers": multipliers} for multipliers in candidates), key=auc_with)
    return best
