"""Estimates how many rows of a corpus deserve a yes, with intervals, from the answers in its strata.

In one large stratum the bounds are Clopper and Pearson's. Across strata they follow Fay and Feuer's idea for
weighted counts: one imagined answer against the bound is added, in the stratum where it weighs most, and a
beta distribution is fitted to the mean and variance of the total. So a stratum in which no yes was seen is
never taken to hold none. Answered rows are known exactly, which closes the interval for a census.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from propray.audit.design import Design

ERROR_RATE = 0.05
_SIMULATED_TOTALS = 4000
_TINY = 1e-12


class Interval(NamedTuple):
    estimate: float | None
    """The estimate, which is None if there are no such rows or a stratum has no answer."""
    low: float
    high: float


class Total(NamedTuple):
    """The distribution `known + unknown * Beta(a, b)`, whose quantiles are lower bounds on the yeses."""

    known: np.ndarray
    unknown: np.ndarray
    a: np.ndarray
    b: np.ndarray

    def quantile(self, level: float) -> np.ndarray:
        return np.floor(self.known + self.unknown * special.betaincinv(self.a, self.b, level) + 1e-9)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return np.floor(self.known + self.unknown * rng.beta(self.a, self.b, _SIMULATED_TOTALS))


def fewest(sizes: np.ndarray, answered: np.ndarray, yes: np.ndarray) -> Total:
    """Return how few rows may deserve a yes. The arrays' first axis is over strata, and others broadcast."""
    # A stratum without any answer may hold no yes at all, so it adds nothing.
    unseen, trials = np.where(answered > 0, sizes - answered, 0), np.maximum(answered, 1)
    weights = unseen / (trials * (trials + 1)) * yes
    trials = trials + (weights.argmax(0) == np.indices(weights.shape, sparse=True)[0])
    rates, unknown = yes / trials, unseen.sum(0)
    expected = unseen * rates
    # The yeses among a stratum's unseen rows are beta-binomial.
    variance = (expected * (1 - rates) * (trials + unseen) / (trials + 1)).sum(0) / unknown.clip(1) ** 2
    mean = expected.sum(0) / unknown.clip(1)
    # A single unseen row has all the variance that its mean allows, which no beta distribution has.
    strength = np.maximum(mean * (1 - mean) / np.maximum(variance, _TINY**2) - 1, 1e-3)
    return Total(yes.sum(0), unknown * (mean > 0), np.maximum(mean * strength, _TINY), (1 - mean) * strength)


@dataclass(frozen=True)
class Strata:
    """For each stratum of some set of rows, its size, the number of answers, and how many were yes."""

    sizes: np.ndarray
    answered: np.ndarray
    yes: np.ndarray
    total: float | None
    """The estimated number of rows that deserve a yes, or None if a stratum has no answer."""

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def fewest_yes(self) -> Total:
        return fewest(self.sizes, self.answered, self.yes)

    def fewest_no(self) -> Total:
        return fewest(self.sizes, self.answered, self.answered - self.yes)

    def share(self) -> Interval:
        """Return the share of the rows that deserve a yes, with its 95% interval."""
        if not self.rows:
            return Interval(None, 0.0, 1.0)
        yes, no = (float(total.quantile(ERROR_RATE / 2)) for total in (self.fewest_yes(), self.fewest_no()))
        estimate = None if self.total is None else self.total / self.rows
        return _around(estimate, yes / self.rows, (self.rows - no) / self.rows)


@dataclass(frozen=True)
class Answers:
    """The number of answers in each (side, bin) of a design, and how many of them were yes."""

    design: Design
    answered: np.ndarray
    yes: np.ndarray

    def within(self, bins: np.ndarray | bool = True) -> Strata:
        """Return the parts of the strata that lie in a mask of bins. Each part is a random sample too."""
        by_stratum = self.design.by_stratum
        sizes, answered, yes = (
            by_stratum(one * bins) for one in (self.design.sizes, self.answered, self.yes)
        )
        # The estimate for a sliver in which no row was drawn is that of its whole stratum.
        trials = np.where(answered > 0, answered, by_stratum(self.answered))
        hits = np.where(answered > 0, yes, by_stratum(self.yes))
        total = float((sizes * hits / trials.clip(1)).sum()) if trials[sizes > 0].all() else None
        return Strata(sizes, answered, yes, total)

    def recall(self, bins: np.ndarray) -> Interval:
        """Return the share of all rows that deserve a yes which lie in these bins, with its 95% interval.

        Each bound sets the fewest that one side may hold against the most that the other may.
        """
        inside, outside, rng = self.within(bins), self.within(~bins), np.random.default_rng(0)

        def lower_bound(part: Strata, rest: Strata) -> float:
            least, most = part.fewest_yes().sample(rng), rest.rows - rest.fewest_no().sample(rng)
            return float(np.quantile(least / np.maximum(least + most, 1), ERROR_RATE / 2))

        found, missed = inside.total, outside.total
        estimate = None if found is None or missed is None or not found + missed else found / (found + missed)
        return _around(estimate, lower_bound(inside, outside), 1 - lower_bound(outside, inside))


def _around(estimate: float | None, low: float, high: float) -> Interval:
    """Return the interval, widened where a sliver without answers leaves the estimate outside it."""
    if estimate is None:
        return Interval(None, low, high)
    return Interval(estimate, min(low, estimate), max(high, estimate))
