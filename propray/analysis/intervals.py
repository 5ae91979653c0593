"""The uncertainty of a paired difference in F1, from the seeds and from the sampling of documents."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Spread:
    """Variances of a mean difference. Those of seeds and of documents each hold their interaction."""

    seeds: float
    documents: float
    total: float
    freedom: float

    def margin(self, comparisons: int) -> float:
        """Half a 95% interval, widened until 95% of the time no comparison shows a false gain (Šidák).

        Picking the best errs upwards only, so the rule is applied to that side.
        """
        level = max((1 + CONFIDENCE) / 2, CONFIDENCE ** (1 / comparisons))
        return float(stats.t.ppf(level, self.freedom)) * math.sqrt(self.total)


def f1(counts: np.ndarray) -> np.ndarray:
    """(..., 4) -> (...), as `metrics.spans.Counts.score` gives it."""
    precise, found, recalled, wanted = np.moveaxis(counts, -1, 0)
    below = precise * wanted + recalled * found
    return np.divide(2 * precise * recalled, below, out=np.zeros_like(below), where=below > 0)


def spread(ours: np.ndarray, theirs: np.ndarray) -> Spread:
    """For counts (seeds, documents, 4), paired on both axes, with at least two of each.

    F1 is pooled and so no mean over documents. Leaving out each in turn gives the jackknife's stand-ins for
    such terms, and a two-way analysis of variance divides their variance among seeds and documents.
    """
    seeds, documents, _ = ours.shape
    totals = ours.sum(1, keepdims=True), theirs.sum(1, keepdims=True)
    differences = (f1(totals[0]) - f1(totals[1]))[:, 0]
    terms = (1 - documents) * (f1(totals[0] - ours) - f1(totals[1] - theirs))
    residuals = terms - terms.mean(0) - terms.mean(1, keepdims=True) + terms.mean()

    freedoms = np.array([seeds - 1, documents - 1, (seeds - 1) * (documents - 1)])
    by_seed = differences.var(ddof=1) / seeds
    by_document = terms.mean(0).var(ddof=1) / documents
    # An estimate of the interaction that exceeds either whole is noise.
    shared = min((residuals**2).sum() / freedoms[2] / terms.size, by_seed, by_document)
    total = by_seed + by_document - shared
    # Satterthwaite's degrees of freedom, which make few seeds cost what they should.
    noise = (np.array([by_seed, by_document, shared]) ** 2 / freedoms).sum()
    return Spread(float(by_seed), float(by_document), float(total), float(total**2 / noise) if noise else 1)
