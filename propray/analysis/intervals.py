"""Estimates the uncertainty of a score or a paired difference, from seeds and the sampling of documents."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from propray import metrics

CONFIDENCE = 0.95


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
    value, variance = float(score(counts.sum(0))), spread_of_documents(counts[None], 0 * counts[None])
    if metric in metrics.scores.METRICS:
        low, high = value - variance.margin(1), value + variance.margin(1)
        return (max(-1, low), min(1, high)) if metrics.in_points(metric) else (max(0, low), high)
    if variance.total < 1e-15 or not 0 < value < 1:
        return proportion_interval(min(1, value), max(1, counts[..., 3].any(1).sum()))
    widened = (variance.margin(1) / stats.norm.isf((1 - CONFIDENCE) / 2)) ** 2
    return proportion_interval(value, value * (1 - value) / widened)


def spread_of_documents(counts: np.ndarray, baseline_counts: np.ndarray) -> Spread:
    """Estimate the variances as `spread` does, but from the sampling of documents alone.

    The result holds only for these trained models. It says nothing about other seeds, so one seed is enough.
    """
    terms = _jackknife_pseudovalues(counts, baseline_counts).mean(0)
    variance = float(terms.var(ddof=1)) / len(terms)
    return Spread(None, variance, variance, len(terms) - 1)


def spread(counts: np.ndarray, baseline_counts: np.ndarray) -> Spread:
    """Estimate the variances of the difference between two models' scores, over seeds and documents.

    Both arrays are (seeds, documents, groups, 4), paired on the first two axes, with at least two seeds and
    two documents. A two-way analysis of variance divides the variance of the jackknife pseudovalues among
    seeds and documents.
    """
    seeds, documents = counts.shape[:2]
    differences = score(counts.sum(1)) - score(baseline_counts.sum(1))
    terms = _jackknife_pseudovalues(counts, baseline_counts)
    residuals = terms - terms.mean(0) - terms.mean(1, keepdims=True) + terms.mean()

    degrees = np.array([seeds - 1, documents - 1, (seeds - 1) * (documents - 1)])
    by_seed = differences.var(ddof=1) / seeds
    by_document = terms.mean(0).var(ddof=1) / documents
    # An estimate of the interaction that exceeds either variance that includes it is noise.
    interaction = min((residuals**2).sum() / degrees[2] / terms.size, by_seed, by_document)
    total = by_seed + by_document - interaction
    # Satterthwaite's degrees of freedom, which widen the interval when there are few seeds.
    denominator = (np.array([by_seed, by_document, interaction]) ** 2 / degrees).sum()
    return Spread(
        float(by_seed), float(by_document), float(total), float(total**2 / denominator) if denominator else 1
    )


def _jackknife_pseudovalues(counts: np.ndarray, baseline_counts: np.ndarray) -> np.ndarray:
    """Return each document's contribution to the difference in score, as (seeds, documents).

    The values are right up to a constant for each seed, so only their variances have a meaning.
    A pooled score is not a mean over documents. Leaving out one document at a time gives pseudovalues, which
    stand in for the terms of such a mean.
    """
    left_out = [score(table.sum(1, keepdims=True) - table) for table in (counts, baseline_counts)]
    return (1 - counts.shape[1]) * (left_out[0] - left_out[1])
