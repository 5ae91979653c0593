"""Compares a student with its teacher on rows that it did not learn from, and picks a cascade's threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from propray.models.cascade import uncertainties
from propray.models.ngrams import Answers
from propray.recipe.cascade import CascadeKeys
from propray.tasks.classification.decisions import chosen_labels

_MIN_OFF_TASK_SHARE = 0.15
"""A teacher finds some on-task rows unfamiliar too. Below this share, all rows count as on-task."""
_NEVER = 2.0
"""A threshold that no doubt reaches."""


@dataclass(frozen=True)
class Decisions:
    """The labels (rows, labels) that the student and the teacher give. An off-task row has none."""

    student: np.ndarray
    teacher: np.ndarray
    is_fair: np.ndarray
    has_off_task: bool

    @classmethod
    def of(
        cls,
        own: Answers,
        settings: Mapping[str, Any],
        taught: Answers,
        teacher: Mapping[str, Any],
        is_fair: np.ndarray,
    ) -> "Decisions":
        has_off_task = bool((taught.on_task[is_fair] < 0.5).mean() >= _MIN_OFF_TASK_SHARE)
        chosen = [chosen_labels(own.table, settings), chosen_labels(taught.table, teacher)]
        other = settings["confidence"]["everything_else"]
        is_other = np.array([label == other for label in settings["labels"]])
        for table, answers in zip(chosen, (own, taught), strict=True):
            table[(answers.on_task < 0.5) & has_off_task] = is_other
        # A term list gives a row without a match no probabilities at all.
        chosen[1][~taught.table.any(1) & (not teacher["independent"])] = is_other
        return cls(chosen[0], chosen[1], is_fair, has_off_task and not other)

    @property
    def differ(self) -> np.ndarray:
        return (self.student != self.teacher).any(1)

    def report(self, labels: list[str]) -> dict[str, Any]:
        """Return the agreement on the fair sample, overall and for each class."""
        student, teacher = self.student[self.is_fair], self.teacher[self.is_fair]
        return {
            "rows": len(student),
            "agreement": float(1 - self.differ[self.is_fair].mean()),
            "classes": {label: _overlap(student[:, n], teacher[:, n]) for n, label in enumerate(labels)},
            "off_task": _overlap(~student.any(1), ~teacher.any(1)) if self.has_off_task else None,
        }


def rare_classes(chosen: np.ndarray, independent: bool) -> np.ndarray:
    """Return whether each class has under half of an even share of the rows."""
    return chosen.mean(0) < 0.5 / (2 if independent else chosen.shape[1])


def pick_cascade(
    decisions: Decisions, answers: Answers, settings: Mapping[str, Any], keys: CascadeKeys
) -> dict[str, Any]:
    """Return the highest threshold at which the cascade reaches both agreements, and what it gives.

    A fair sample may hold few rows of a rare class, so its agreement must also hold with the searched rows.
    """
    uncertainty, is_fair = uncertainties(answers, settings), decisions.is_fair
    is_rare = rare_classes(decisions.teacher[is_fair], settings["independent"])
    rare_errors = (decisions.student != decisions.teacher)[:, is_rare].any(1)
    has_rare = decisions.teacher[:, is_rare].sum(1) > 0
    threshold = min(
        _threshold(uncertainty, decisions.differ & is_fair, (1 - keys.agreement) * is_fair.sum()),
        _threshold(uncertainty, rare_errors, (1 - keys.rare_agreement) * has_rare.sum()),
        _threshold(
            uncertainty, rare_errors & is_fair, max(1, (1 - keys.rare_agreement) * has_rare[is_fair].sum())
        ),
    )
    stays = uncertainty < threshold
    return {
        "threshold": threshold,
        "passed_on": float(1 - stays[is_fair].mean()),
        "agreement": float(1 - (decisions.differ & stays)[is_fair].mean()),
        "rare_classes": [label for label, rare in zip(settings["labels"], is_rare, strict=True) if rare],
        "rare_rows": int(has_rare.sum()),
        "rare_agreement": float(1 - (rare_errors & stays).sum() / has_rare.sum()) if has_rare.any() else None,
    }


def pick_gate(
    uncertainty: np.ndarray, spans: np.ndarray, is_fair: np.ndarray, keys: CascadeKeys
) -> dict[str, Any]:
    """Return the highest threshold that keeps enough of the `spans`, which each count by their score."""
    spans = spans * is_fair
    threshold = _threshold(uncertainty, spans, (1 - keys.kept_spans) * spans.sum())
    passes = uncertainty >= threshold
    return {
        "threshold": threshold,
        "passed_on": float(passes[is_fair].mean()),
        "kept_spans": float(spans[passes].sum() / spans.sum()),
    }


def _threshold(uncertainty: np.ndarray, errors: np.ndarray, allowed: float) -> float:
    """Return the highest doubt below which the rows have at most the `allowed` errors."""
    order = np.argsort(uncertainty, kind="stable")
    kept = np.searchsorted(errors[order].cumsum(), allowed + 1e-9, "right")
    return float(uncertainty[order[kept]]) if kept < len(order) else _NEVER


def _overlap(student: np.ndarray, teacher: np.ndarray) -> dict[str, Any]:
    """Return the teacher's number of rows, and the share of each one's rows that the other has too."""
    both = int((student & teacher).sum())
    return {
        "rows": int(teacher.sum()),
        "recall": both / int(teacher.sum()) if teacher.any() else None,
        "precision": both / int(student.sum()) if student.any() else None,
    }
