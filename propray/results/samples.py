"""Picks the predictions that show best what a model does with each class: its surest and borderline ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from propray.metrics import is_scored
from propray.recipe.tasks import SCORE
from propray.records import CONFIDENCE, Record, Span

UNNAMED = ""
"""The class of spans without a label, and of numeric scores."""
_ROWS_AT_EACH_END = 3


class Sample(NamedTuple):
    sureness: float | None
    """The probability of the class or of the span, or the numeric score. A list of terms has none."""
    record: Record
    span: Span | None = None


class Ends(NamedTuple):
    highest: list[Sample]
    lowest: list[Sample]


def ends_by_class(records: Sequence[Record]) -> dict[str, Ends]:
    """Return the surest and the least sure predictions of each class, with the commonest class first."""
    by_class: dict[str, list[Sample]] = {}
    for record in records:
        for label, sample in _samples(record):
            by_class.setdefault(label, []).append(sample)
    return {label: _ends(by_class[label]) for label in sorted(by_class, key=lambda one: -len(by_class[one]))}


def _ends(samples: Sequence[Sample]) -> Ends:
    distinct = {sample.span.text if sample.span else sample.record.text: sample for sample in samples}
    ranked = sorted(distinct.values(), key=lambda sample: -(sample.sureness or 0))
    count = min(_ROWS_AT_EACH_END, -(-len(ranked) // 2))
    return Ends(ranked[:count], ranked[count:][::-1][:_ROWS_AT_EACH_END])


def _samples(record: Record) -> Iterator[tuple[str, Sample]]:
    if is_scored(record):
        yield UNNAMED, Sample(record.columns[SCORE], record)
    elif record.label is not None or record.labels is not None:
        probs = record.probs or {}
        # Among many classes, off-task text can have a high probability, but not a high confidence.
        confidence = record.columns.get(CONFIDENCE) if record.labels is None and len(probs) != 2 else None
        for label in record.classes:
            yield label, Sample(probs.get(label) if confidence is None else confidence, record)
    else:
        for span in record.spans or ():
            yield span.label or UNNAMED, Sample(span.score, record, span)
