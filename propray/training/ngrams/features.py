"""Turns texts into a sparse matrix of TF-IDF weights, and the weights of its columns into a `Table`."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from propray.text import ngrams

_BYTES_AT_ONCE = 2**23
_MAX_FEATURES = 2**19
_MAX_WEIGHTS = 2**23
TYPICAL_IDF = 6
_PAIR_SCALE = 0.5
"""Pairs are many and rare, so they are regularised more than words."""
_UNKNOWN_SCALE = 0.3
_UNKNOWN_COLUMNS = 2


@dataclass(frozen=True)
class Counts:
    """How often each text has each hash."""

    matrix: sparse.csr_matrix
    """The counts, as (texts, hashes)."""
    hashes: np.ndarray
    is_word: np.ndarray
    """Whether each hash is that of a word, and not only of pairs."""
    divisors: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array | pa.ChunkedArray) -> "Counts":
        size = 2**ngrams.MODEL_BITS
        is_word, parts, lengths = np.zeros(size, bool), [], []
        groups = np.cumsum(pc.binary_length(texts).to_numpy()) // _BYTES_AT_ONCE
        for start, stop in pairwise([*np.unique(groups, return_index=True)[1].tolist(), len(texts)]):
            hashes, bounds = ngrams.features(texts[start:stop], ngrams.MODEL_BITS)
            # A text's hashes are its first word, and then each further word followed by its pair.
            places = np.arange(len(hashes)) - bounds[:-1].repeat(np.diff(bounds))
            of_word = (places % 2 == 1) | (places == 0)
            is_word[hashes[of_word]] = True
            opening = np.flatnonzero(of_word & (places < 2 * ngrams.OPENING_WORDS - 1))
            again = _counted(hashes[opening] ^ ngrams.OPENING_MASK, np.searchsorted(opening, bounds))
            parts.append(_counted(hashes, bounds) + ngrams.OPENING_COUNT * again)
            lengths.append(np.diff(bounds))
        matrix = sparse.vstack(parts, "csr")
        is_seen = np.bincount(matrix.indices, minlength=size) > 0
        seen = np.flatnonzero(is_seen)
        columns = (np.cumsum(is_seen, dtype=np.int32) - 1)[matrix.indices]
        matrix = sparse.csr_matrix((matrix.data, columns, matrix.indptr), (len(texts), len(seen)))
        return cls(matrix, seen.astype(np.uint32), is_word[seen], ngrams.divisors(np.concatenate(lengths)))

    def take(self, rows: np.ndarray) -> "Counts":
        return Counts(self.matrix[rows], self.hashes, self.is_word, self.divisors[rows])

    def without_pairs(self) -> "Counts":
        words = np.flatnonzero(self.is_word)
        return Counts(self.matrix[:, words], self.hashes[words], self.is_word[words], self.divisors)

    @property
    def texts_with(self) -> np.ndarray:
        """The number of texts that have each hash."""
        return np.bincount(self.matrix.indices, minlength=len(self.hashes))


class Features:
    """The columns that a model learns: unknown words, unknown pairs, and then the hashes that it keeps."""

    def __init__(self, counts: Counts, width: int) -> None:
        """Choose the features of a model with this many outputs from the `counts` of its training texts."""
        texts_with, texts = counts.texts_with, counts.matrix.shape[0]
        kept = np.flatnonzero(texts_with >= np.where(counts.is_word, 1, 2))
        kept = kept[np.argsort(-texts_with[kept], kind="stable")[: min(_MAX_FEATURES, _MAX_WEIGHTS // width)]]
        idf = (np.log(texts / texts_with[kept]) + 1) / TYPICAL_IDF
        scales = idf * np.where(counts.is_word[kept], 1, _PAIR_SCALE)
        self._hashes, self._shares = counts.hashes[kept], texts_with / texts
        self._scales = np.r_[[_UNKNOWN_SCALE] * _UNKNOWN_COLUMNS, scales].astype(np.float32)
        every = np.arange(len(texts_with))
        unknown = np.setdiff1d(every, kept, assume_unique=True)

        def projection(known: np.ndarray, others: np.ndarray) -> sparse.csr_matrix:
            columns = np.r_[np.arange(len(known)) + _UNKNOWN_COLUMNS, ~counts.is_word[others]]
            entries = self._scales[columns], (np.r_[known, others], columns)
            return sparse.csr_matrix(entries, (len(every), len(self._scales)))

        self._as_stored = projection(kept, unknown)
        # A word of only one text would be unknown if that text were new, so it teaches both columns.
        self._in_training = projection(kept, np.r_[unknown, kept[texts_with[kept] == 1]])
        self._all_unknown = projection(kept[:0], every)

    def matrix(self, counts: Counts, *, training: bool = False) -> sparse.csr_matrix:
        projection = self._in_training if training else self._as_stored
        return _divided(counts.matrix @ projection, counts)

    def estranged(self, counts: Counts, rng: np.random.Generator) -> sparse.csr_matrix:
        """Return the matrix of texts like these but about something else: most rare features are unknown."""
        kept, hashes = counts.matrix.copy(), counts.matrix.indices
        chances = np.where(counts.is_word[hashes], 0.2, 0.03) + 5 * self._shares[hashes]
        kept.data *= rng.random(len(hashes)) < chances
        return _divided(kept @ self._in_training + (counts.matrix - kept) @ self._all_unknown, counts)

    def table(self, weights: np.ndarray, bias: np.ndarray) -> ngrams.Table:
        """Return the model that gives texts what these `weights` (columns, width) give their `matrix`."""
        scaled = np.ascontiguousarray(weights * self._scales[:, None], np.float32)
        return ngrams.Table(self._hashes, scaled, bias.astype(np.float32))


def _counted(hashes: np.ndarray, bounds: np.ndarray) -> sparse.csr_matrix:
    shape = len(bounds) - 1, 2**ngrams.MODEL_BITS
    matrix = sparse.csr_matrix((np.ones(len(hashes), np.float32), hashes, bounds), shape)
    matrix.sum_duplicates()
    return matrix


def _divided(matrix: sparse.csr_matrix, counts: Counts) -> sparse.csr_matrix:
    matrix.data /= counts.divisors.repeat(np.diff(matrix.indptr))
    return matrix
