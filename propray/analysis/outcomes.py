"""How each gold label fared, and each prediction, in one shape for all tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from propray import metrics
from propray.metrics.pairing import texts_and_pairs
from propray.metrics.spans import marked
from propray.recipe.tasks import SPAN_CLASSIFICATION, TAGGING, TEXT_CLASSIFICATION, TaskInfo
from propray.records import Record, Span


@dataclass(frozen=True)
class Outcome:
    row: str
    text: str
    span: Span | None
    """None for the whole text."""
    label: str | None
    share: float
    """How much of it the other side has, with its label if both sides have labels."""
    other: str | None
    """The label that the other side has most of there."""
    seen: bool = True
    """Whether the other side has anything there."""


@dataclass(frozen=True)
class Outcomes:
    task: TaskInfo
    gold: list[Outcome]
    predicted: list[Outcome]
    """Only where the model chooses what to predict: spans that it found, or labels of several."""


def outcomes_of(predicted: Sequence[Record], gold: Sequence[Record]) -> Outcomes:
    if all(record.spans is None for record in gold):
        return _of_texts(metrics.pair_rows(predicted, gold))
    rows = texts_and_pairs(predicted, gold)
    typed = all(any(span.label for _, _, both in rows for span in both[side]) for side in (0, 1))
    if typed and all(_offsets(found) == _offsets(wanted) for _, _, (found, wanted) in rows):
        return Outcomes(SPAN_CLASSIFICATION, [one for row in rows for one in _of_given_spans(*row)], [])
    return Outcomes(
        TAGGING,
        [_covered(name, text, span, found, typed) for name, text, (found, wanted) in rows for span in wanted],
        [_covered(name, text, span, wanted, typed) for name, text, (found, wanted) in rows for span in found],
    )


def _of_texts(pairs: Sequence[tuple[Record, Record]]) -> Outcomes:
    def side(own: Record, other: Record) -> Iterator[Outcome]:
        for label, partner in _matched(own.classes, other.classes):
            text = own.text or other.text
            yield Outcome(own.id, text, None, label, float(label == partner), partner, partner is not None)

    several = any(len(record.classes) != 1 for pair in pairs for record in pair)
    return Outcomes(
        TEXT_CLASSIFICATION,
        [one for found, wanted in pairs for one in side(wanted, found)],
        [one for found, wanted in pairs if several for one in side(found, wanted)],
    )


def _of_given_spans(name: str, text: str, pair: tuple[Sequence[Span], Sequence[Span]]) -> Iterator[Outcome]:
    for start, end in _offsets(pair[1]):
        found, wanted = ([str(s.label) for s in own if (s.start, s.end) == (start, end)] for own in pair)
        for label, partner in _matched(wanted, found):
            yield Outcome(name, text, Span(start, end), label, float(label == partner), partner)


def _matched(labels: Sequence[str], others: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each label with itself if `others` has it, and otherwise with one that is left over."""
    right = Counter(labels) & Counter(others)
    spare = iter(sorted((Counter(others) - right).elements()))
    yield from ((label, label) for label in right.elements())
    yield from ((label, next(spare, None)) for label in sorted((Counter(labels) - right).elements()))


def _covered(name: str, text: str, span: Span, others: Sequence[Span], typed: bool) -> Outcome:
    parts = [
        replace(other, start=max(span.start, other.start), end=min(span.end, other.end))
        for other in others
        if other.start < span.end and span.start < other.end
    ]
    own = [part for part in parts if not typed or part.label == span.label]
    widest = max(own or parts, key=lambda part: part.end - part.start, default=None)
    # Gold often takes in a space beside a span, which no tagger marks.
    inner = text[span.start : span.end]
    size = len(inner.strip()) or span.end - span.start
    share = min(1.0, marked(own) / size)
    return Outcome(name, text, span, span.label, share, widest.label if widest else None, bool(parts))


def _offsets(spans: Sequence[Span]) -> Counter[tuple[int, int]]:
    return Counter((span.start, span.end) for span in spans)
