"""Estimates the uncertainty of a score or a paired difference, from seeds and the sampling of documents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from propray import metrics

CONFIDENCE = 0.95
MIN_SEEDS = 3
MIN_DOCUMENTS = 5


@dataclass(frozen=True)
class Spread:
    """The variances of a mean difference in score.

    `seeds` and `documents` each include the interaction of the two, which `total` counts once.
    """

    seeds: float | None
    documents: float
    total: float
    degrees_of_freedom: float

    def margin(self, comparisons: int) -> float:
        """Return the half-width of a 95% interval, with a Šidák correction for the `comparisons`.

        The interval is widened until, 95% of the time, no comparison shows a false gain. Picking the best
        model only biases a score upwards, so the correction is one-sided.
        """
        level = max((1 + CONFIDENCE) / 2, CONFIDENCE ** (1 / comparisons))
        return float(stats.t.ppf(level, self.degrees_of_freedom)) * math.sqrt(self.total)


def score(counts: np.ndarray) -> np.ndarray:
    """Return the mean of the groups' F1, as `metrics.by_document` defines it: (..., groups, 4) -> (...)."""
    precision_hits, predicted, recall_hits, gold = np.moveaxis(counts, -1, 0)
    denominator = precision_hits * gold + recall_hits * predicted
    return np.divide(
        2 * precision_hits * recall_hits, denominator, out=np.zeros_like(denominator), where=denominator != 0
    ).mean(-1)


def proportion_interval(share: float, count: float) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval for a share of `count` items."""
    hits, tail = share * count, (1 - CONFIDENCE) / 2
    low = stats.beta.ppf(tail, hits, count - hits + 1) if share > 0 else 0
    return float(low), float(stats.beta.isf(tail, hits + 1, count - hits) if share < 1 else 1)


def score_interval(counts: np.ndarray, metric: str) -> tuple[float, float]:
    """Return a 95% interval for one model's score, from its counts as (documents, groups, 4).

    The variance is the jackknife's. A score from 0 to 1 gets Korn and Graubard's interval, which is that of a
    proportion with the same variance, and so has some width even if the model made no mistake.
    """
    value, variance = float(score(counts.sum(0))), spread(contributions(counts[None]))
    if metric in metrics.scores.METRICS:
        low, high = value - variance.margin(1), value + variance.margin(1)
        return (max(-1, low), min(1, high)) if metrics.in_points(metric) else (max(0, low), high)
    if variance.total < 1e-15 or not 0 < value < 1:
        return proportion_interval(min(1, value), max(1, counts[..., 3].any(1).sum()))
    widened = (variance.margin(1) / stats.norm.isf((1 - CONFIDENCE) / 2)) ** 2
    return proportion_interval(value, value * (1 - value) / widened)


def contributions(counts: np.ndarray) -> np.ndarray:
    """Turn counts of (seeds, documents, groups, 4) into terms of (seeds, documents), whose mean is the score.

    A pooled score is not a mean over documents. Leaving out one document at a time gives the jackknife's
    pseudovalues, which stand in for the terms of such a mean. Those of paired models can be subtracted.
    """
    totals = counts.sum(1, keepdims=True)
    return pseudovalues(score(totals), score(totals - counts))


def pseudovalues(scores: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Return terms whose mean is the score, from the scores without each part, which are on the last axis."""
    return scores + (left_out.shape[-1] - 1) * (left_out.mean(-1, keepdims=True) - left_out)


def spread(terms: np.ndarray) -> Spread:
    """Estimate the variances of the mean of the terms, which are (seeds, documents).

    A two-way analysis of variance divides the variance among seeds and documents. With too few seeds it
    covers the documents alone, and the result holds only for these trained models.
    """
    seeds, documents = terms.shape
    by_document = float(terms.mean(0).var(ddof=1)) / documents
    if seeds < MIN_SEEDS:
        return Spread(None, by_document, by_document, documents - 1)
    by_seed = float(terms.mean(1).var(ddof=1)) / seeds
    residuals = terms - terms.mean(0) - terms.mean(1, keepdims=True) + terms.mean()
    degrees = np.array([seeds - 1, documents - 1, (seeds - 1) * (documents - 1)])
    # An estimate of the interaction that exceeds either variance that includes it is noise.
    interaction = min(float((residuals**2).sum()) / degrees[2] / terms.size, by_seed, by_document)
    total = float(by_seed + by_document - interaction)
    # Satterthwaite's degrees of freedom, which widen the interval when there are few seeds.
    denominator = (np.array([by_seed, by_document, interaction]) ** 2 / degrees).sum()
    return Spread(by_seed, by_document, total, float(total**2 / denominator) if denominator else 1)


def p_value(terms: np.ndarray) -> float:
    """Return the two-sided p-value against the mean of the terms being 0, with the variance of `spread`."""
    variance = spread(terms)
    # Equal models differ by rounding errors, which are no evidence however little they vary.
    statistic = abs(terms.mean()) / math.sqrt(variance.total + 1e-18)
    return float(2 * stats.t.sf(statistic, variance.degrees_of_freedom))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct the p-values for their number, by Holm's rule. A NaN stays one, and is not counted."""
    corrected = np.array(p_values, float)
    order = np.argsort(corrected)[: np.isfinite(corrected).sum()]
    corrected[order] = np.maximum.accumulate(corrected[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected.tolist()


def number_or_none(value: float) -> float | None:
    """Return None for the NaN of an undefined test, which JSON cannot hold."""
    return None if math.isnan(value) else float(value)
