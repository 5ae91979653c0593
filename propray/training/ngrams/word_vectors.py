"""The teacher's vectors for single words, from which a student can guess what rare and unseen words mean."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors import safe_open
from tokenizers import Tokenizer

from propray.models.folder import ENCODER
from propray.paths import AnyPath, local_copy
from propray.text import ngrams
from propray.training.ngrams.features import TYPICAL_IDF, Counts

_WIDTH = 192
_MAX_WORDS = 60_000
_SCALE = 0.7
"""The length of a typical word's vector, where its own column has 1."""


@dataclass(frozen=True)
class WordVectors:
    hashes: np.ndarray
    """The words' hashes, in rising order."""
    vectors: np.ndarray

    @classmethod
    def of_teacher(cls, teacher: AnyPath) -> "WordVectors | None":
        """Return the input embeddings of the tokens that are whole words, or None if there are none."""
        if not all((teacher / ENCODER / name).is_file() for name in ("tokenizer.json", "model.safetensors")):
            return None
        with local_copy(teacher / ENCODER) as folder:
            return cls._read(folder)

    @classmethod
    def _read(cls, folder: Path) -> "WordVectors | None":
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.no_padding()
        pieces = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
        hashes, bounds = ngrams.features(pa.array(pieces), ngrams.MODEL_BITS)
        spelled = tokenizer.encode_batch([f" {piece.strip()}" for piece in pieces], add_special_tokens=False)
        tokens = np.flatnonzero((np.diff(bounds) == 1) & [one.ids == [n] for n, one in enumerate(spelled)])
        # Tokens are numbered roughly from the commonest, which stands for the word's other letter cases.
        tokens = tokens[:_MAX_WORDS]
        hashes, first = np.unique(hashes[bounds[tokens]], return_index=True)
        with safe_open(folder / "model.safetensors", "numpy") as weights:
            names = [name for name in weights.keys() if name.endswith("word_embeddings.weight")]  # noqa: SIM118
            if not (names and len(hashes)):
                return None
            vectors = weights.get_tensor(names[0])[tokens[first]].astype(np.float32)
        vectors -= vectors.mean(0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        return cls(hashes, vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, -_WIDTH:])

    def weighted_for(self, counts: Counts) -> "WordVectors":
        """Scale each vector by its word's inverse frequency among these texts."""
        _, own, counted = np.intersect1d(self.hashes, counts.hashes, True, return_indices=True)
        texts_with = np.ones(len(self.hashes), np.float32)
        texts_with[own] += counts.texts_with[counted]
        idf = (np.log((counts.matrix.shape[0] + 1) / texts_with) + 1) / TYPICAL_IDF
        return WordVectors(self.hashes, _SCALE * idf[:, None] * self.vectors)

    def sums(self, counts: Counts) -> np.ndarray:
        """Return each text's sum of vectors, divided as a table divides its sums."""
        _, own, counted = np.intersect1d(self.hashes, counts.hashes, True, return_indices=True)
        return counts.matrix[:, counted] @ self.vectors[own] / counts.divisors[:, None]

    def added_to(self, table: ngrams.Table, weights: np.ndarray) -> ngrams.Table:
        """Return a table that also gives texts what these `weights` give their `sums`."""
        # A word that the table lacks starts from the row for unknown words.
        new = self.hashes[table.rows[self.hashes] == 0]
        rows = np.r_[table.weights, table.weights[:1].repeat(len(new), 0)]
        extended = ngrams.Table(np.r_[table.hashes, new], rows, table.bias)
        rows[extended.rows[self.hashes]] += self.vectors @ weights
        return extended
