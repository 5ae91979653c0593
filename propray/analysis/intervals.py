"""The uncertainty of a paired difference in a score, from the seeds and from the sampling of documents."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Spread:
    """Variances of a mean difference. Those of seeds and of documents each hold their interaction."""

    seeds: float | None
    documents: float
    total: float
    freedom: float

    def margin(self, comparisons: int) -> float:
        """Half a 95% interval, widened until 95% of the time no comparison shows a false gain (Šidák).

        Picking the best errs upwards only, so the rule is applied to that side.
        """
        level = max((1 + CONFIDENCE) / 2, CONFIDENCE ** (1 / comparisons))
        return float(stats.t.ppf(level, self.freedom)) * math.sqrt(self.total)


def score(counts: np.ndarray) -> np.ndarray:
    """(..., groups, 4) -> (...): the mean of the groups' F1, as `metrics.by_document` defines it."""
    precise, found, recalled, wanted = np.moveaxis(counts, -1, 0)
    below = precise * wanted + recalled * found
    return np.divide(2 * precise * recalled, below, out=np.zeros_like(below), where=below > 0).mean(-1)


def spread_of_documents(ours: np.ndarray, theirs: np.ndarray) -> Spread:
    """As `spread`, of these very models: it says nothing of other seeds, and so needs only one."""
    terms = _terms(ours, theirs).mean(0)
    variance = float(terms.var(ddof=1)) / len(terms)
    return Spread(None, variance, variance, len(terms) - 1)


def spread(ours: np.ndarray, theirs: np.ndarray) -> Spread:
    """For counts (seeds, documents, groups, 4), paired on the first two axes, with at least two of each.

    A two-way analysis of variance divides the variance of the documents' terms among seeds and documents.
    """
    seeds, documents = ours.shape[:2]
    differences, terms = score(ours.sum(1)) - score(theirs.sum(1)), _terms(ours, theirs)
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


def _terms(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """A pooled score is no mean over documents. Leaving out each in turn gives the jackknife's stand-ins."""
    left_out = [score(own.sum(1, keepdims=True) - own) for own in (ours, theirs)]
    return (1 - ours.shape[1]) * (left_out[0] - left_out[1])
