"""Compares a student with its teacher, which is all that can be measured without gold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from propray import metrics
from propray.controller.stages.evaluate import read_silver
from propray.metrics.scores import is_annotated
from propray.paths import AnyPath
from propray.records import Record

_ROWS = 500
_EXAMPLES = 8


def labelled_sample(shard: AnyPath) -> list[Record]:
    """Return the first rows of a silver shard to which the teacher gave an answer."""
    answered = list(filter(is_annotated, read_silver(shard)))
    return [replace(record, doc_id=record.id, offset=0) for record in answered[:_ROWS]]


def agreement(
    students: Sequence[Record], teachers: Sequence[Record], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Score the student's predictions as if the teacher's were gold, and list some on which they differ."""
    if metrics.is_scored(teachers[0]):
        metric = settings["metric"]
        rows = (-abs(metrics.scores_of(students) - metrics.scores_of(teachers))).argsort().tolist()
    else:
        metric = settings["metric"] if teachers[0].spans is not None else "accuracy"
        rows = [
            row for row, teacher in enumerate(teachers) if _decisions(students[row]) != _decisions(teacher)
        ]
    return {
        "metric": metric,
        "value": metrics.score(students, teachers, metric)["score"],
        "rows": len(teachers),
        "differing": [
            {"teacher": teachers[row].to_dict(), "student": students[row].to_dict()}
            for row in rows[:_EXAMPLES]
        ],
    }


def _decisions(record: Record) -> set[Any]:
    return {*record.classes, *((span.start, span.end, span.label) for span in record.spans or ())}
