"""Follows each class's share of a student's silver from round to round, to notice classes that vanish."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_MIN_EXPECTED_ITEMS = 10
_VANISHED_BELOW = 0.1
_COLLAPSED_ABOVE = 0.1


class ClassShares:
    """The number of items that got each label from the teacher, and in each round.

    A list of counts has one for each label, followed by the number of all items.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self.teacher = [0] * (len(labels) + 1)
        self.rounds: dict[int, list[int]] = {}
        """The counts of each round, by its first step."""
        self.unadjusted: dict[int, list[int]] = {}
        """The counts of each round before its labels were adjusted, which can hide that a class is lost."""

    def add_teachers(self, chosen: np.ndarray) -> None:
        """Count the teacher's labels, where `chosen` (items, labels) says which each item has."""
        self.teacher = _added(self.teacher, chosen)

    def add(self, first_step: int, unadjusted: np.ndarray, learned: np.ndarray) -> None:
        """Count labels, before and after adjusting, in the round that begins at `first_step`."""
        for counts, chosen in ((self.unadjusted, unadjusted), (self.rounds, learned)):
            counts[first_step] = _added(counts.get(first_step, [0] * len(self.teacher)), chosen)

    def summary(self) -> dict[str, Any]:
        """Return the shares in each of the `rounds`, the classes that `vanished`, and whether too many did.

        A class has vanished if the last round has under a tenth of the items that the teacher's share would
        give it. The student has `collapsed` if more than a tenth of the classes have.
        """
        last = np.array(self.teacher)
        if self.rounds:
            last = np.minimum(self.rounds[max(self.rounds)], self.unadjusted[max(self.rounds)])
        expected = np.array(self.teacher) * last[-1] / max(1, self.teacher[-1])
        is_gone = (expected >= _MIN_EXPECTED_ITEMS) & (last < _VANISHED_BELOW * expected)
        vanished = [label for label, gone in zip(self._labels, is_gone[:-1], strict=True) if gone]
        return {
            "rounds": [
                {
                    "step": step,
                    "shares": {label: counts[index] / counts[-1] for index, label in enumerate(self._labels)},
                }
                for step, counts in self.rounds.items()
            ],
            "vanished": vanished,
            "collapsed": len(vanished) > _COLLAPSED_ABOVE * len(self._labels),
        }


def _added(counts: list[int], chosen: np.ndarray) -> list[int]:
    return (np.append(chosen.sum(0), len(chosen)) + counts).tolist()
