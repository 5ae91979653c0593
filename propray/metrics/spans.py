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
    """Each span earns the share of its length that spans of its label on the other side cover."""
    precision, recall = [], []
    found_count = wanted_count = 0
    for found, wanted in pairs:
        found, wanted = merge_spans(found), merge_spans(wanted)
        found_count += len(found)
        wanted_count += len(wanted)
        for ours, theirs, shared in _crossings(found, wanted):
            precision.append(shared / (ours.end - ours.start))
            recall.append(shared / (theirs.end - theirs.start))
    return Counts(math.fsum(precision), found_count, math.fsum(recall), wanted_count)


def overlap(pairs: Sequence[Pair]) -> Counts:
    """`typed_overlap` with labels ignored."""
    return typed_overlap([(_untyped(found), _untyped(wanted)) for found, wanted in pairs])


def character(pairs: Sequence[Pair]) -> Counts:
    """Over the characters inside spans, with labels ignored."""
    found_count = sum(marked(found) for found, _ in pairs)
    wanted_count = sum(marked(wanted) for _, wanted in pairs)
    shared = found_count + wanted_count - sum(marked([*found, *wanted]) for found, wanted in pairs)
    return Counts(shared, found_count, shared, wanted_count)


def exact(pairs: Sequence[Pair]) -> Counts:
    """A span counts when its offsets and label both match, and matches once."""
    right = sum((_counted(found) & _counted(wanted)).total() for found, wanted in pairs)
    return Counts(right, sum(len(found) for found, _ in pairs), right, sum(len(gold) for _, gold in pairs))


def technique(pairs: Sequence[Pair]) -> Counts:
    """Micro-F1 of the labels of given spans. Labels on identical offsets match in any order."""
    for found, wanted in pairs:
        ours, theirs = _counted(_untyped(found)), _counted(_untyped(wanted))
        for start, end, _ in (ours - theirs) + (theirs - ours):
            raise DataError(
                f"The technique metric needs one prediction for each gold span, but span {start}-{end} "
                "is not on both sides equally often. Score spans that a model found with typed-overlap."
            )
    return exact(pairs)


def marked(spans: Sequence[Span]) -> int:
    """The number of characters inside any of the spans."""
    total = reached = 0
    for start, end in sorted((span.start, span.end) for span in spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _crossings(found: Sequence[Span], wanted: Sequence[Span]) -> Iterator[tuple[Span, Span, int]]:
    """Overlapping pairs of one label and their shared length, from two sorted lists."""
    first = 0
    for ours in found:
        while first < len(wanted) and wanted[first].end <= ours.start:
            first += 1
        for index in range(first, len(wanted)):
            theirs = wanted[index]
            if theirs.start >= ours.end:
                break
            shared = min(ours.end, theirs.end) - max(ours.start, theirs.start)
            if shared > 0 and ours.label == theirs.label:
                yield ours, theirs, shared


def _untyped(spans: Sequence[Span]) -> list[Span]:
    return [Span(span.start, span.end) for span in spans]


def _counted(spans: Sequence[Span]) -> Counter[tuple[int, int, str | None]]:
    return Counter((span.start, span.end, span.label) for span in spans)
