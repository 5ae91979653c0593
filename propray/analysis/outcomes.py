"""Describes how well each gold label and each prediction was matched, in one format for all tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from propray import metrics
from propray.metrics.pairing import texts_and_pairs
from propray.metrics.spans import Pair, marked
from propray.recipe.tasks import SPAN_CLASSIFICATION, TAGGING, TEXT_CLASSIFICATION, TaskInfo
from propray.records import Record, Span


@dataclass(frozen=True)
class Outcome:
    """One gold or predicted label, and what the other side (the predictions or the gold) has in its place."""

    row: str
    document: str
    text: str
    span: Span | None
    """The labelled span, or None if the label is for the whole text."""
    label: str | None
    share: float
    """The fraction, from 0 to 1, that the other side matches. Labels must agree if both sides have them."""
    other: str | None
    """The label that the other side has most of in this place."""
    seen: bool = True
    """Whether the other side has anything in this place."""
    overlapping: Sequence[Span] = ()
    """The spans of the other side that overlap a tagger's span, in full."""


class _Row(NamedTuple):
    name: str
    document: str
    text: str


@dataclass(frozen=True)
class Outcomes:
    task: TaskInfo
    gold: list[Outcome]
    predicted: list[Outcome]
    """The outcomes of the predictions. It is empty unless the model finds spans or is multi-label."""


def outcomes_of(predicted: Sequence[Record], gold: Sequence[Record]) -> Outcomes:
    """Compare the predictions with the gold. The task is inferred from what the records hold."""
    if all(record.spans is None for record in gold):
        return _text_outcomes(metrics.pair_rows(predicted, gold))
    documents = {record.id: record.doc_id for record in gold}
    rows = [
        (_Row(name, documents.get(name, name), text), pair)
        for name, text, pair in texts_and_pairs(predicted, gold)
    ]
    typed = all(any(span.label for _, pair in rows for span in pair[side]) for side in (0, 1))
    if typed and all(_offsets(found) == _offsets(wanted) for _, (found, wanted) in rows):
        return Outcomes(SPAN_CLASSIFICATION, [one for row in rows for one in _span_label_outcomes(*row)], [])
    return Outcomes(
        TAGGING,
        [_span_coverage(row, span, found, typed) for row, (found, wanted) in rows for span in wanted],
        [_span_coverage(row, span, wanted, typed) for row, (found, wanted) in rows for span in found],
    )


def _text_outcomes(pairs: Sequence[tuple[Record, Record]]) -> Outcomes:
    def compare(record: Record, other: Record, gold: Record) -> Iterator[Outcome]:
        for label, partner in _match_labels(record.classes, other.classes):
            text = record.text or other.text
            yield Outcome(
                record.id,
                gold.doc_id,
                text,
                None,
                label,
                float(label == partner),
                partner,
                partner is not None,
            )

    multi_label = any(len(record.classes) != 1 for pair in pairs for record in pair)
    return Outcomes(
        TEXT_CLASSIFICATION,
        [outcome for predicted, gold in pairs for outcome in compare(gold, predicted, gold)],
        [outcome for predicted, gold in pairs if multi_label for outcome in compare(predicted, gold, gold)],
    )


def _span_label_outcomes(row: _Row, pair: Pair) -> Iterator[Outcome]:
    for start, end in _offsets(pair[1]):
        predicted_labels, gold_labels = (
            [str(span.label) for span in spans if (span.start, span.end) == (start, end)] for spans in pair
        )
        for label, partner in _match_labels(gold_labels, predicted_labels):
            yield Outcome(*row, Span(start, end), label, float(label == partner), partner)


def _match_labels(labels: Sequence[str], others: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Pair each label with itself if `others` has it, and otherwise with a leftover label or None."""
    shared = Counter(labels) & Counter(others)
    leftover = iter(sorted((Counter(others) - shared).elements()))
    yield from ((label, label) for label in shared.elements())
    yield from ((label, next(leftover, None)) for label in sorted((Counter(labels) - shared).elements()))


def _span_coverage(row: _Row, span: Span, others: Sequence[Span], typed: bool) -> Outcome:
    """Measure how much of `span` the spans in `others` cover. If `typed`, only those with its label count."""
    overlapping = [other for other in others if other.start < span.end and span.start < other.end]
    overlaps = [
        replace(other, start=max(span.start, other.start), end=min(span.end, other.end))
        for other in overlapping
    ]
    matching = [overlap for overlap in overlaps if not typed or overlap.label == span.label]
    widest = max(matching or overlaps, key=lambda overlap: overlap.end - overlap.start, default=None)
    # Gold often includes a space beside a span, which no tagger marks.
    inner = row.text[span.start : span.end]
    size = len(inner.strip()) or span.end - span.start
    share = min(1.0, marked(matching) / size)
    other_label = widest.label if widest else None
    return Outcome(*row, span, span.label, share, other_label, bool(overlaps), overlapping)


def _offsets(spans: Sequence[Span]) -> Counter[tuple[int, int]]:
    return Counter((span.start, span.end) for span in spans)
