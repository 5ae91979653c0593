"""The counts from which precision, recall and F1 are computed."""

from collections.abc import Iterable
from typing import NamedTuple


class Score(NamedTuple):
    precision: float
    recall: float
    f1: float


class Counts(NamedTuple):
    """The numerators and denominators of precision and recall.

    Precision is `precision_hits / predicted`, and recall is `recall_hits / gold`. Hits may be fractional. The
    counts of disjoint sets of texts can be added up.
    """

    precision_hits: float
    predicted: float
    recall_hits: float
    gold: float

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        return cls(*map(sum, zip((0, 0, 0, 0), *parts, strict=True)))

    @property
    def score(self) -> Score:
        precision = self.precision_hits / self.predicted if self.predicted else 0.0
        recall = self.recall_hits / self.gold if self.gold else 0.0
        return Score(precision, recall, 2 * precision * recall / (precision + recall) if precision else 0.0)
