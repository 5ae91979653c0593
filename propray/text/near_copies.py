"""Finds protected documents in other text, despite changes of case, punctuation, spacing and boilerplate."""

import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import regex

from propray.recipe.values import Unit
from propray.records import Record
from propray.text.hashing import text_hash
from propray.text.units import UNSPACED, units

_NGRAM_WORDS = 8
_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+|[{UNSPACED}]", regex.V1)
_INVISIBLE = regex.compile(r"[\s\p{Default_Ignorable_Code_Point}]+")


def copy_key(text: str) -> str:
    """Return what is equal for texts that differ only in letter case, spacing or Unicode form."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold())


class ProtectedGold:
    """An index of the gold whose text must stay out of the pool."""

    def __init__(self, records: Iterable[Record], unit: Unit, threshold: float) -> None:
        texts = defaultdict(list)
        self._unit_hashes = set()
        for record in records:
            texts[record.doc_id].append(record.text)
            ranges = units(record.text, unit, record.lang)
            self._unit_hashes |= {_normalised_hash(record.text[start:end]) for start, end in ranges}
        self._threshold = threshold
        self._doc_ids = list(texts)
        ngrams = [_ngram_hashes("\n".join(parts)) for parts in texts.values()]
        self._ngram_counts = np.array([len(document_ngrams) for document_ngrams in ngrams], np.int64)
        hashes = np.concatenate([np.empty(0, np.uint64), *ngrams])
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._document_indices = np.repeat(np.arange(len(ngrams)), self._ngram_counts)[order]

    def original_of(self, text: str) -> tuple[str, float] | None:
        """Return the id of the protected document that `text` nearly copies and their overlap, or None.

        The overlap is the share of the shorter text's word n-grams that the two have in common, so an excerpt
        and a page that embeds the document both count.
        """
        if not len(self._hashes):
            return None
        ngrams = _ngram_hashes(text)
        firsts, lasts = np.searchsorted(self._hashes, ngrams), np.searchsorted(self._hashes, ngrams, "right")
        hits = [
            self._document_indices[firsts[index] : lasts[index]] for index in np.flatnonzero(lasts > firsts)
        ]
        if not hits:
            return None
        documents, counts = np.unique(np.concatenate(hits), return_counts=True)
        shares = counts / np.minimum(self._ngram_counts[documents], len(ngrams))
        best = shares.argmax()
        if shares[best] >= self._threshold:
            return self._doc_ids[documents[best]], float(shares[best])
        return None

    def holds(self, unit: str) -> bool:
        """Return whether a protected document has a unit with the same words."""
        return bool(self._unit_hashes) and _normalised_hash(unit) in self._unit_hashes


def _normalised_words(text: str) -> str:
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def _normalised_hash(text: str) -> int:
    return text_hash(_normalised_words(text) or text)


def _ngram_hashes(text: str) -> np.ndarray:
    """Return the sorted hashes of the text's distinct sequences of eight words."""
    words = np.fromiter(map(zlib.crc32, _normalised_words(text).encode().split()), np.uint64)
    count = max(0, len(words) - _NGRAM_WORDS + 1)
    hashes = np.zeros(count, np.uint64)
    for shift in range(_NGRAM_WORDS):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + words[shift : shift + count]
    return np.unique(hashes)
