"""A linear model over hashed words and word pairs, which ranks a corpus at almost the speed of reading it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

BITS = 20


@dataclass(frozen=True)
class NgramScorer:
    table: np.ndarray
    """The weight of each hash, as float32 (2**bits, 1)."""

    @classmethod
    def fit(cls, wanted: pa.Array, others: pa.Array) -> "NgramScorer":
        """Fit a logistic regression in which the `wanted` texts weigh as much as all the `others`."""
        from scipy import sparse
        from sklearn.linear_model import LogisticRegression

        from propray.text import ngrams

        texts = pa.concat_arrays([part.cast(pa.large_string()) for part in (wanted, others)])
        hashes, bounds = ngrams.features(texts, BITS)
        seen, columns = np.unique(hashes, return_inverse=True)
        table, counts = np.zeros((2**BITS, 1), np.float32), np.diff(bounds)
        if len(seen):
            matrix = sparse.csr_matrix((np.repeat(np.maximum(counts, 1) ** -0.5, counts), columns, bounds))
            matrix.sum_duplicates()
            model = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0)
            table[seen, 0] = model.fit(matrix, np.arange(len(texts)) < len(wanted)).coef_[0]
        return cls(table)

    def scores(self, texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Return a score for each text, which is higher for those that are more like the wanted ones."""
        from propray.text import ngrams

        return ngrams.sums(texts, self.table)[:, 0]
