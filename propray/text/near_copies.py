"""Finds protected documents in other text, through changes of case, punctuation, spacing and boilerplate."""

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

_RUN = 8
_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+|[{UNSPACED}]", regex.V1)


class ProtectedGold:
    def __init__(self, records: Iterable[Record], unit: Unit, threshold: float) -> None:
        texts = defaultdict(list)
        self._units = set()
        for record in records:
            texts[record.doc_id].append(record.text)
            ranges = units(record.text, unit, record.lang)
            self._units |= {_plain_hash(record.text[start:end]) for start, end in ranges}
        self._threshold = threshold
        self._ids = list(texts)
        runs = [_runs("\n".join(parts)) for parts in texts.values()]
        self._sizes = np.array([len(own) for own in runs], np.int64)
        hashes = np.concatenate([np.empty(0, np.uint64), *runs])
        order = np.argsort(hashes)
        self._hashes, self._owners = hashes[order], np.repeat(np.arange(len(runs)), self._sizes)[order]

    def original_of(self, text: str) -> tuple[str, float] | None:
        """The protected document of which `text` is a near-copy, and the share that the two have in common.

        The share is of the shorter one, so an excerpt and a page that embeds the document both count.
        """
        if not len(self._hashes):
            return None
        runs = _runs(text)
        firsts, lasts = np.searchsorted(self._hashes, runs), np.searchsorted(self._hashes, runs, "right")
        hits = [self._owners[firsts[index] : lasts[index]] for index in np.flatnonzero(lasts > firsts)]
        if not hits:
            return None
        owners, counts = np.unique(np.concatenate(hits), return_counts=True)
        shares = counts / np.minimum(self._sizes[owners], len(runs))
        best = shares.argmax()
        return (self._ids[owners[best]], float(shares[best])) if shares[best] >= self._threshold else None

    def holds(self, unit: str) -> bool:
        """Whether a protected document has a unit with the same words."""
        return bool(self._units) and _plain_hash(unit) in self._units


def _words(text: str) -> str:
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def _plain_hash(text: str) -> int:
    return text_hash(_words(text) or text)


def _runs(text: str) -> np.ndarray:
    """A hash of each distinct run of eight words."""
    words = np.fromiter(map(zlib.crc32, _words(text).encode().split()), np.uint64)
    count = max(0, len(words) - _RUN + 1)
    hashes = np.zeros(count, np.uint64)
    for shift in range(_RUN):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + words[shift : shift + count]
    return np.unique(hashes)
