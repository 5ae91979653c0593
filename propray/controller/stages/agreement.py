"""Compares a student with its teacher, which is all that can be measured without gold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from propray import metrics
from propray.formats import parquet
from propray.paths import AnyPath
from propray.records import FIELDS, Record, from_table, is_classified

_ROWS = 500
_EXAMPLES = 8


def labelled_sample(shard: AnyPath) -> list[Record]:
    """Return the first rows of a silver shard to which the teacher gave an answer."""
    records = from_table(parquet.table(shard).select(FIELDS))
    answered = [record for record in records if record.spans is not None or is_classified(record)]
    return [replace(record, doc_id=record.id, offset=0) for record in answered[:_ROWS]]


def agreement(
    students: Sequence[Record], teachers: Sequence[Record], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Score the student's predictions as if the teacher's were gold, and list some on which they differ."""
    metric = settings["metric"] if teachers[0].spans is not None else "accuracy"
    differing = [
        {"teacher": teacher.to_dict(), "student": student.to_dict()}
        for student, teacher in zip(students, teachers, strict=True)
        if _decisions(student) != _decisions(teacher)
    ]
    return {
        "metric": metric,
        "value": metrics.score(students, teachers, metric)["score"],
        "rows": len(teachers),
        "differing": differing[:_EXAMPLES],
    }


def _decisions(record: Record) -> set[Any]:
    return {*record.classes, *((span.start, span.end, span.label) for span in record.spans or ())}
