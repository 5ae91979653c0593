"""What every score is made of."""

from collections.abc import Iterable
from typing import NamedTuple


class Score(NamedTuple):
    precision: float
    recall: float
    f1: float


class Counts(NamedTuple):
    """Those of disjoint sets of texts add up."""

    precise: float
    found: float
    recalled: float
    wanted: float

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        return cls(*map(sum, zip((0, 0, 0, 0), *parts, strict=True)))

    @property
    def score(self) -> Score:
        precision = self.precise / self.found if self.found else 0.0
        recall = self.recalled / self.wanted if self.wanted else 0.0
        return Score(precision, recall, 2 * precision * recall / (precision + recall) if precision else 0.0)
