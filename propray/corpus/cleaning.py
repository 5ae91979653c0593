"""Which units of unlabelled text are not worth tagging."""

import hashlib

import numpy as np
import regex

from propray.recipe.data import Clean
from propray.recipe.values import Unit

_LONGEST_SENTENCE = 2000
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
# What decoding with the wrong encoding, or reading a binary file as text, leaves behind.
_GARBLED = regex.compile(r"[\x00-\x08\ufffd]")


def flaw(text: str, unit: Unit, clean: Clean) -> str | None:
    """`too_short`, `too_long` or `junk`, if the unit is."""
    longest = clean.max_characters
    if longest == "auto":
        longest = _LONGEST_SENTENCE if unit == "sentence" else len(text)
    if len(text) < clean.min_characters:
        return "too_short"
    if len(text) > longest:
        return "too_long"
    letters, visible = len(_NOT_LETTERS.sub("", text)), sum(map(len, text.split()))
    if clean.min_letters and (letters < clean.min_letters * visible or _GARBLED.search(text)):
        return "junk"
    return None


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


class Seen:
    """A growing set of 64-bit hashes at eight bytes each, as sorted runs of falling size."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add(self, hashes: np.ndarray) -> np.ndarray:
        """The positions, in order, of the hashes that come for the first time."""
        new, firsts = np.unique(hashes, return_index=True)
        for run in self._runs:
            unseen = run[np.minimum(np.searchsorted(run, new), len(run) - 1)] != new
            new, firsts = new[unseen], firsts[unseen]
        while self._runs and len(self._runs[-1]) <= len(new):
            new = np.concatenate([self._runs.pop(), new])
            new.sort(kind="stable")
        if len(new):
            self._runs.append(new)
        return np.sort(firsts)
