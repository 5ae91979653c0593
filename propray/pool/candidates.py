"""The first step of selection: a scan that keeps the units whose words are most like the task's."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from propray import progress
from propray.backends.base import Backend, map_unless_small
from propray.paths import AnyPath
from propray.pool.ngram_scorer import NgramScorer
from propray.pool.pool import Pool, kept_rows_file, read_kept_rows, write_kept_rows
from propray.store.files import digest

T = TypeVar("T")

TRAINING_UNITS = 40_000
_SLICES_PER_TASK = 4
_MAX_TASKS = 512
_MAX_SLICES_IN_DRIVER = 16


@dataclass(frozen=True)
class WordFilter:
    """A scorer, and the score from which a unit is a candidate."""

    scorer: NgramScorer
    threshold: float

    @classmethod
    def fit(cls, wanted: Sequence[str], pool: Pool, share: float) -> "WordFilter":
        """Return the filter that passes about this `share` of the pool."""
        texts = pool.texts(0, TRAINING_UNITS)
        # The scorer has learned to give its own rows a low score, so other rows set the threshold.
        scorer = NgramScorer.fit(pa.array(wanted), texts[::2])
        return cls(
            scorer, float(np.quantile(scorer.scores(texts[1::2]), 1 - share)) if share < 1 else -np.inf
        )

    @property
    def digest(self) -> str:
        return digest(hashlib.sha256(self.scorer.table.tobytes()).hexdigest(), self.threshold)

    def passes(self, texts: pa.Array) -> np.ndarray:
        return self.scorer.scores(texts) >= self.threshold


def find_candidates(backend: Backend, pool: Pool, word_filter: WordFilter, folder: AnyPath) -> Pool:
    """Return the pool of the units that pass the filter. Each slice's are committed under `folder`."""
    # A killed attempt may have learned another filter, so each filter has a folder of its own.
    folder = folder / word_filter.digest
    scan = functools.partial(_commit_candidates, pool, word_filter, folder)
    counts = dict(scan_slices(backend, pool, scan, "Scanning the pool"))
    sizes = [size for first in sorted(counts) for size in counts[first]]
    digests = [digest(slice_digest, folder.name) for slice_digest in pool.digests]
    return Pool(pool.slices, folder, sizes, digests, pool.report, pool.stages)


def scan_slices(
    backend: Backend, pool: Pool, scan: Callable[[range], T], title: str
) -> Iterator[tuple[int, T]]:
    """Call `scan` on runs of the pool's slices, and yield each run's index and result, in any order."""
    slices = range(len(pool.sizes))
    step = max(_SLICES_PER_TASK, math.ceil(len(slices) / _MAX_TASKS))
    tasks, done = [slices[first : first + step] for first in slices[::step]], 0
    with progress.bar(title, len(pool), "units") as update:
        for index, result in map_unless_small(backend, scan, tasks, len(slices) <= _MAX_SLICES_IN_DRIVER):
            update(done := done + sum(pool.sizes[number] for number in tasks[index]))
            yield index, result


def _commit_candidates(pool: Pool, word_filter: WordFilter, folder: AnyPath, slices: range) -> list[int]:
    """Commit the candidates of those of the slices that lack them, and return how many each slice has."""
    for number in slices:
        if not kept_rows_file(folder, number).is_file():
            rows = read_kept_rows(pool.prepared, number)
            write_kept_rows(folder, number, rows[word_filter.passes(pool.slice_texts(number))])
    return [len(read_kept_rows(folder, number)) for number in slices]
