"""Tabulates each class's share of a student's silver in each round of labelling."""

from statistics import fmean
from typing import Any

from propray.analysis.study import Arm


def class_shares(student: Arm) -> dict[str, Any] | None:
    """Return the `steps` at which the rounds began, and for each class its `shares` in them.

    The class that lost most comes first.
    Shares are means over seeds and folds. `vanished` lists the classes that vanished under any of them. The
    result is None if the student learned its silver as its teacher tagged it.
    """
    trainings = [member.entry["training"] for member in student.members]
    if not all(training.get("rounds") for training in trainings):
        return None
    # Early stopping can leave the seeds with different numbers of rounds.
    rounds = list(zip(*(training["rounds"] for training in trainings), strict=False))
    first, last = rounds[0][0]["shares"], rounds[-1][0]["shares"]
    return {
        "steps": [repeats[0]["step"] for repeats in rounds],
        "shares": {
            label: [fmean(one["shares"].get(label, 0) for one in repeats) for repeats in rounds]
            for label in sorted(first, key=lambda label: last.get(label, 0) - first[label])
        },
        "vanished": sorted({label for training in trainings for label in training["vanished"]}),
    }
