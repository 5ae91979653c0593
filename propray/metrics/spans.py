"""Span metrics, pooled over a corpus. None depends on the order of spans or documents."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from propray.errors import DataError
from propray.metrics.counts import Counts
from propray.records import Span, merge_spans

Pair = tuple[Sequence[Span], Sequence[Span]]
"""The predicted and the gold spans of one text."""


def typed_overlap(pairs: Sequence[Pair]) -> Counts:
    """Count partial matches between predicted and gold spans that have the same label.

    Precision is the sum of overlap(s, t) / length(s) over all predicted spans s and gold spans t with the
    same label, divided by the number of predicted spans. Recall uses length(t) and the number of gold spans.
    Overlapping spans with the same label are first merged on each side.
    """
    precision, recall = [], []
    predicted_count = gold_count = 0
    for predicted, gold in pairs:
        predicted, gold = merge_spans(predicted), merge_spans(gold)
        predicted_count += len(predicted)
        gold_count += len(gold)
        for predicted_span, gold_span, shared in _overlapping_pairs(predicted, gold):
            precision.append(shared / (predicted_span.end - predicted_span.start))
            recall.append(shared / (gold_span.end - gold_span.start))
    return Counts(math.fsum(precision), predicted_count, math.fsum(recall), gold_count)


def overlap(pairs: Sequence[Pair]) -> Counts:
    """Count partial matches as `typed_overlap` does, with labels ignored."""
    return typed_overlap([(_untyped(predicted), _untyped(gold)) for predicted, gold in pairs])


def character(pairs: Sequence[Pair]) -> Counts:
    """Count the characters inside predicted spans, inside gold spans and inside both, with labels ignored."""
    predicted_count = sum(marked(predicted) for predicted, _ in pairs)
    gold_count = sum(marked(gold) for _, gold in pairs)
    shared = predicted_count + gold_count - sum(marked([*predicted, *gold]) for predicted, gold in pairs)
    return Counts(shared, predicted_count, shared, gold_count)


def exact(pairs: Sequence[Pair]) -> Counts:
    """Count the spans whose offsets and label both match. Each span matches at most once."""
    hits = sum((_span_multiset(predicted) & _span_multiset(gold)).total() for predicted, gold in pairs)
    return Counts(
        hits, sum(len(predicted) for predicted, _ in pairs), hits, sum(len(gold) for _, gold in pairs)
    )


def technique(pairs: Sequence[Pair]) -> Counts:
    """Count correct labels of given spans, for micro-F1. Labels on identical offsets match in any order."""
    for predicted, gold in pairs:
        predicted_offsets, gold_offsets = _span_multiset(_untyped(predicted)), _span_multiset(_untyped(gold))
        unmatched = (predicted_offsets - gold_offsets) + (gold_offsets - predicted_offsets)
        if unmatched:
            start, end, _ = next(iter(unmatched))
            raise DataError(
                f"The technique metric needs one prediction for each gold span, but span {start}-{end} "
                "is not on both sides equally often. Score spans that a model found with typed-overlap."
            )
    return exact(pairs)


def marked(spans: Sequence[Span]) -> int:
    """Return the number of characters inside any of the spans."""
    total = reached = 0
    for start, end in sorted((span.start, span.end) for span in spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _overlapping_pairs(predicted: Sequence[Span], gold: Sequence[Span]) -> Iterator[tuple[Span, Span, int]]:
    """Yield each overlapping pair with the same label, and its shared length. Both lists must be sorted."""
    first = 0
    for predicted_span in predicted:
        while first < len(gold) and gold[first].end <= predicted_span.start:
            first += 1
        for index in range(first, len(gold)):
            gold_span = gold[index]
            if gold_span.start >= predicted_span.end:
                break
            shared = min(predicted_span.end, gold_span.end) - max(predicted_span.start, gold_span.start)
            if shared > 0 and predicted_span.label == gold_span.label:
                yield predicted_span, gold_span, shared


def _untyped(spans: Sequence[Span]) -> list[Span]:
    return [Span(span.start, span.end) for span in spans]


def _span_multiset(spans: Sequence[Span]) -> Counter[tuple[int, int, str | None]]:
    return Counter((span.start, span.end, span.label) for span in spans)
