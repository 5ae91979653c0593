"""Finds the widest cut whose precision is at least a target, with 95% confidence over the whole search.

Every edge of the design is a candidate, with the p-value that belongs to its interval. Westfall and Young's
step-down procedure corrects them for the search. It simulates the same audit of a corpus in which every cut
just misses the target, so it charges nested cuts, which mostly share their rows, far less than Bonferroni.
As in Romano, Shaikh and Wolf's two-step test, cuts that plainly miss the target are first left out.
"""

import math

import numpy as np
from scipy import special

from propray.audit.intervals import ERROR_RATE, Answers, fewest

_HOPELESS = 0.002
"""The part of the error rate that is spent on leaving out the cuts that plainly miss the target."""
_SIMULATED_AUDITS = 1000
_MAX_SIMULATED_BIN = 10**8
"""numpy draws from no larger urn, and a sample cannot tell this from one."""
_GROWTHS = np.geomspace(1.1, 100, 30)
"""The multiples of an audit's size at which it is tried whether more answers would settle the search."""


def widest_cut(answers: Answers, target: float) -> int | None:
    """Return the lowest edge from which the precision is shown to reach the target, or None."""
    sizes, answered, yes = _totals(answers)
    p_values = _p_values(sizes, answered, yes, target)
    is_possible = _p_values(sizes, answered, answered, target) <= ERROR_RATE
    edges = np.flatnonzero(is_possible & (_p_values_of_meeting(sizes, answered, yes, target) > _HOPELESS))
    if not (p_values[edges] <= ERROR_RATE).any():
        return None
    edges = edges[np.argsort(p_values[edges], kind="stable")]
    missing = _from_each_edge(answers, _answers_that_just_miss(answers, target))[:, edges]
    simulated = _p_values(sizes[:, edges, None], answered[:, edges, None], missing, target)
    # Row i holds each simulated audit's lowest p-value among the cuts that are left after the i surest.
    lowest = np.minimum.accumulate(simulated[::-1])[::-1]
    corrected = np.maximum(p_values[edges], (lowest <= p_values[edges, None]).mean(1))
    shown = edges[np.maximum.accumulate(corrected) <= ERROR_RATE - _HOPELESS]
    return int(shown.min()) if len(shown) else None


def rows_to_settle(answers: Answers, target: float) -> tuple[int | None, bool]:
    """Return how many more answers would settle a search that found no cut, and whether for a cut.

    The later answers are taken to be like the present ones. The number is 0 if the audit already shows that
    no cut with several answers meets the target, and None if a hundred times its size would not settle it.
    """
    answered = answers.answered
    # A cut with fewer answers than would show the target, were all of them yes, says nothing about the rest.
    counts = _from_each_edge(answers, answered).sum(0)
    needed = min(math.log(ERROR_RATE) / math.log(target), max(1, counts.max(initial=0) / 10))
    for growth in (1, *_GROWTHS):
        grown = _grown(answers, growth)
        added = int(grown.answered.sum() - answered.sum())
        if added and widest_cut(grown, target) is not None:
            return added, True
        p_values = _p_values_of_meeting(*_totals(grown), target)[counts >= needed]
        if len(p_values) and (p_values <= ERROR_RATE).all():
            return added, False
    return None, False


def _grown(answers: Answers, growth: float) -> Answers:
    """Return `growth` times the answers. A stratum's new ones are spread evenly, with its share of yeses."""
    design = answers.design
    unseen = design.sizes - answers.answered
    answered, yes, left = (
        design.by_stratum(counts)[design.strata] for counts in (answers.answered, answers.yes, unseen)
    )
    expected = unseen * np.minimum(1, (growth - 1) * answered / left.clip(1))
    added = np.diff(np.floor(expected.cumsum(1) + 1e-6), prepend=0).clip(max=unseen)
    return Answers(design, answers.answered + added, answers.yes + added * yes / answered.clip(1))


def _totals(answers: Answers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, the answers and the yeses of every cut, each as (stratum, edge)."""
    sizes, answered = (_from_each_edge(answers, one) for one in (answers.design.sizes, answers.answered))
    return sizes, answered, _from_each_edge(answers, answers.yes)


def _from_each_edge(answers: Answers, counts: np.ndarray) -> np.ndarray:
    """Sum counts of (side, bin, ...) over the bins above each edge, as (stratum, edge, ...)."""
    strata = answers.design.strata
    by_bin = np.zeros((strata.max() + 1, *counts.shape[1:]))
    by_bin[strata, np.arange(strata.shape[1])] = counts
    return np.cumsum(by_bin[:, :0:-1], 1)[:, ::-1]


def _p_values(sizes: np.ndarray, answered: np.ndarray, yes: np.ndarray, target: float) -> np.ndarray:
    """Return the p-value against each cut's precision being below the target, or 1 where it is not small."""
    rows, total = sizes.sum(0), fewest(sizes, answered, yes)
    lacking = np.ceil(target * rows - 1e-9) - total.known
    share, mean = lacking / total.unknown.clip(0.5), total.a / (total.a + total.b)
    p_values = np.where((lacking <= 0) & (rows > 0), 0.0, 1.0)
    # The distribution function takes most of the time, and is not small within half a deviation of the mean.
    is_far = (share > 0) & (share < mean - np.sqrt(mean * (1 - mean) / (total.a + total.b + 1)) / 2)
    p_values[is_far] = special.betainc(total.a[is_far], total.b[is_far], share[is_far])
    return p_values


def _p_values_of_meeting(
    sizes: np.ndarray, answered: np.ndarray, yes: np.ndarray, target: float
) -> np.ndarray:
    """Return the p-value against each cut's precision reaching the target."""
    return _p_values(sizes, answered, answered - yes, 1 - target + 1e-9)


def _answers_that_just_miss(answers: Answers, target: float) -> np.ndarray:
    """Draw the yeses, as (side, bin, audit), from a corpus in which every cut is one row short."""
    sizes = np.minimum(answers.design.sizes, _MAX_SIMULATED_BIN)
    from_top = np.cumsum(sizes.T.ravel()[::-1])
    good = np.diff((np.ceil(target * from_top - 1e-9) - 1).clip(0), prepend=0).astype(np.int64)
    good = good[::-1].reshape(-1, 2).T
    yes, drawn = np.zeros((*sizes.shape, _SIMULATED_AUDITS)), answers.answered > 0
    yeses, noes, draws = (one[drawn, None].astype(np.int64) for one in (good, sizes - good, answers.answered))
    yes[drawn] = np.random.default_rng(0).hypergeometric(yeses, noes, draws, (drawn.sum(), _SIMULATED_AUDITS))
    return yes
