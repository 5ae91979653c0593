"""Computes hashes of text that are the same in every process and on every machine."""

import hashlib

import numpy as np


def stable_hash(name: str, seed: int, purpose: str) -> int:
    """Return a 64-bit hash that depends only on the arguments. Different purposes give unrelated hashes."""
    return int.from_bytes(hashlib.blake2b(f"{purpose}/{seed}/{name}".encode(), digest_size=8).digest())


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


class SeenHashes:
    """A growing set of 64-bit hashes that takes eight bytes for each.

    The hashes are stored in sorted arrays (runs) of decreasing size.
    """

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add(self, hashes: np.ndarray) -> np.ndarray:
        """Add the hashes, and return the sorted positions of those that appear for the first time."""
        new, positions = np.unique(hashes, return_index=True)
        for run in self._runs:
            unseen = run[np.minimum(np.searchsorted(run, new), len(run) - 1)] != new
            new, positions = new[unseen], positions[unseen]
        while self._runs and len(self._runs[-1]) <= len(new):
            new = np.concatenate([self._runs.pop(), new])
            new.sort(kind="stable")
        if len(new):
            self._runs.append(new)
        return np.sort(positions)
