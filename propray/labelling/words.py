"""Makes n-gram scorers from a search or from a class's rows, with no fitting to wait for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from propray.pool.ngram_scorer import BITS, NgramScorer

_WEIGHT_OF_UNWANTED = 0.3


class WordStatistics:
    """How common each word and word pair is in a sample of the pool."""

    def __init__(self, sample: Sequence[str]) -> None:
        counts = _counts(sample)
        frequencies = np.bincount(counts.indices, minlength=2**BITS)
        self._idf = np.log((len(sample) + 2) / (frequencies + 1)).astype(np.float32)
        self._usual = self._mean_tf_idf(counts)

    def scorer_of_query(self, query: str) -> NgramScorer:
        """Return a scorer that gives 0 to a text with none of the query's words, and most to rare words."""
        return NgramScorer((self._mean_tf_idf(_counts([query])) * self._idf)[:, None])

    def scorer_of_examples(self, wanted: Sequence[str], unwanted: Sequence[str]) -> NgramScorer:
        """Return Rocchio's scorer: the wanted texts' mean, less those of the unwanted and the usual ones."""
        others = self._usual
        if unwanted:
            others = others + _WEIGHT_OF_UNWANTED * (self._mean_tf_idf(_counts(unwanted)) - others)
        return NgramScorer(((self._mean_tf_idf(_counts(wanted)) - others) * self._idf)[:, None])

    def _mean_tf_idf(self, counts: sparse.csr_array) -> np.ndarray:
        weights = (1 + np.log(counts.data)) * self._idf[counts.indices]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        weights = weights / np.sqrt(np.bincount(rows, weights**2))[rows]
        return (np.bincount(counts.indices, weights, 2**BITS) / counts.shape[0]).astype(np.float32)


def warm_up() -> None:
    """Load the hashing loops, or on first use compile them, so that no search has to wait for that."""
    WordStatistics(["a"]).scorer_of_query("a").scores(pa.array(["a"]))


def _counts(texts: Sequence[str]) -> sparse.csr_array:
    # Numba loads slowly, and the first rows do not need it.
    from propray.text import ngrams

    hashes, bounds = ngrams.features(pa.array(texts, pa.large_string()), BITS)
    counts = sparse.csr_array((np.ones(len(hashes), np.float32), hashes, bounds), (len(texts), 2**BITS))
    counts.sum_duplicates()
    return counts
