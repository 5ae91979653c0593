"""Hashes of text that are the same in every process and on every machine."""

import hashlib

import numpy as np


def stable_hash(name: str, seed: int, purpose: str) -> int:
    """64 bits that depend on the arguments alone, and are unrelated between purposes."""
    return int.from_bytes(hashlib.blake2b(f"{purpose}/{seed}/{name}".encode(), digest_size=8).digest())


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


class SeenHashes:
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
