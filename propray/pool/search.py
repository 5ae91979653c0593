"""Scans the pool with an n-gram model for the units that a teacher should label next.

A random sample holds few units of a rare class. So half of the choice goes to the likeliest units of the rare
classes, and the rest to those of which the model is least sure.
"""

import functools
from collections.abc import Sequence

import numpy as np

from propray.backends.base import Backend
from propray.models.cascade import uncertainties
from propray.models.ngrams import NgramModel
from propray.paths import AnyPath
from propray.pool.candidates import scan_slices
from propray.pool.pool import Pool

Ranked = tuple[np.ndarray, np.ndarray]
"""Positions in the pool and their scores, with the highest first."""


def search(
    backend: Backend, pool: Pool, model: AnyPath, rare: Sequence[int], count: int, taken: np.ndarray
) -> np.ndarray:
    """Return the sorted positions of `count` units that are not `taken`.

    `rare` holds the indices of the rare classes' labels. With none, all units are chosen by uncertainty.
    """
    quotas = [max(1, count // (2 * len(rare))) for _ in rare] + [count]
    found: list[list[Ranked]] = [[] for _ in quotas]
    rank = functools.partial(_rank_slices, pool, model, rare, quotas, taken)
    for _, rankings in scan_slices(backend, pool, rank, "Searching"):
        found = [[_best([*old, new], n)] for old, new, n in zip(found, rankings, quotas, strict=True)]
    in_order = dict.fromkeys(position for ((positions, _),) in found for position in positions.tolist())
    return np.sort(np.array(list(in_order)[:count], np.int64))


def _rank_slices(
    pool: Pool, folder: AnyPath, rare: Sequence[int], quotas: Sequence[int], taken: np.ndarray, slices: range
) -> list[Ranked]:
    """Return the slices' best units for each rare class, and then their most uncertain ones."""
    model, found = NgramModel(folder), []
    for number in slices:
        answers = model.answers(pool.slice_texts(number))
        positions = np.arange(len(answers.table)) + sum(pool.sizes[:number])
        likelihoods = (answers.table[:, rare] * answers.on_task[:, None]).T
        is_free = ~np.isin(positions, taken)
        scores = [*likelihoods, uncertainties(answers, model.info.settings)]
        found.append([(positions[is_free], own[is_free]) for own in scores])
    return list(map(_best, zip(*found, strict=True), quotas))


def _best(parts: Sequence[Ranked], count: int) -> Ranked:
    positions, scores = map(np.concatenate, zip(*parts, strict=True))
    # Ties go to the earlier position, so the order in which tasks end changes nothing.
    order = np.lexsort((positions, -scores))[:count]
    return positions[order], scores[order]
