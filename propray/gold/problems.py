"""Finds problems in the gold that would hurt training or inflate a score."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from propray.errors import first_few
from propray.formats.annotations.labels import find_joined_labels, label_key, quoted_apart
from propray.metrics import is_scored
from propray.records import Record, Span, is_classified, span_labels
from propray.text.units import words

Splits = Mapping[str, Sequence[tuple[str, Record]]]
"""A mapping from each split's name to its records, each paired with its place in a file."""


def find_problems(splits: Splits) -> list[dict[str, Any]]:
    """Return an entry for each kind of problem (`what`), with its `count` and first `place` and `example`."""
    problems: dict[str, dict[str, Any]] = {}
    for what, place, example in chain(_nothing_found(splits), _row_problems(splits), _class_problems(splits)):
        problem = problems.setdefault(what, {"what": what, "count": 0, "place": place, "example": example})
        problem["count"] += 1
    return list(problems.values())


def _nothing_found(splits: Splits) -> Iterator[tuple[str, str, str]]:
    """Yield (problem, place, example) for each split in which no row has a span, a label or a score."""
    for rows in filter(None, splits.values()):
        if not any(record.spans or record.classes or is_scored(record) for _, record in rows):
            names = list(dict.fromkeys(name for _, record in rows[:100] for name in record.columns))
            example = "that is fine for unlabelled text, but not for gold."
            if names:
                example += f" If one of its columns ({first_few(names)}) holds labels, pass --label-column."
            elif len(rows) == 1 and "\n" in rows[0][1].text.strip():
                example += " It is read as one document; for a text per line, pass --format lines."
            yield "no label or span was found", rows[0][0], example


def _row_problems(splits: Splits) -> Iterator[tuple[str, str, str]]:
    """Yield (problem, place, example) for problems within a row, and for conflicts between rows."""
    texts: dict[str, tuple[str, str, Record]] = {}
    documents: dict[str, tuple[str, str]] = {}
    labels: dict[str, str] = {}
    for split, rows in splits.items():
        for place, record in rows:
            yield from ((what, place, example) for what, example in _problems_in_record(record))
            for label in (*span_labels(record), *record.classes):
                if (first := labels.setdefault(label_key(label), label)) != label:
                    yield (
                        "labels differ only in case or spacing",
                        place,
                        "{} and {} count as one".format(*quoted_apart(label, first)),
                    )
            if record.doc_id != record.id:
                first_split, first_place = documents.setdefault(record.doc_id, (split, place))
                if first_split != split:
                    yield (
                        f"a document of {first_split} is also in {split}",
                        place,
                        f"{record.doc_id!r}, as at {first_place}",
                    )
            first_split, first_place, twin = texts.setdefault(
                " ".join(record.text.casefold().split()), (split, place, record)
            )
            if twin is not record and record.text.strip():
                what = "a text comes twice"
                both_annotated = None not in (record.spans, twin.spans)
                if first_split != split:
                    what = f"a text of {first_split} is also in {split}"
                elif both_annotated and _marked_phrases(record) != _marked_phrases(twin):
                    what = "a text comes twice, with different spans"
                elif record.classes and twin.classes and _class_keys(record) != _class_keys(twin):
                    what = "a text comes twice, with different labels"
                yield what, place, f"{record.text[:60]!r}, as at {first_place}"


def _class_problems(splits: Splits) -> Iterator[tuple[str, str, str]]:
    """Yield (problem, place, example) for the labels of whole texts, unless any row has spans."""
    if any(record.spans for rows in splits.values() for _, record in rows):
        return
    labels_by_split = {
        split: {
            label_key(label): (place, label) for place, record in reversed(rows) for label in record.classes
        }
        for split, rows in splits.items()
    }
    all_labels = {key: first for labels in labels_by_split.values() for key, first in labels.items()}
    class_sets = {
        _class_keys(record) for rows in splits.values() for _, record in rows if is_classified(record)
    }
    if len(all_labels) == len(class_sets) == 1:
        place, label = next(iter(all_labels.values()))
        yield "only one class was found", place, repr(label)
    for label, separator in find_joined_labels([record for rows in splits.values() for _, record in rows]):
        place = all_labels[label_key(label)][0]
        example = f"{label!r}; if it is, pass --label-separator {separator!r}"
        yield "a label looks like several", place, example
    for split in filter(labels_by_split.get, splits):
        for place, record in splits[split]:
            if not is_classified(record):
                yield "a label cell is empty", place, repr(record.text[:60])
        for key in sorted(all_labels.keys() - labels_by_split[split].keys()):
            place, label = all_labels[key]
            yield f"a class has no example in {split}", place, repr(label)


def _problems_in_record(record: Record) -> Iterator[tuple[str, str]]:
    """Yield (problem, example) for a blank text and for each suspicious span."""
    text = record.text
    if not text.strip():
        yield "a text is blank", repr(text)
    if not record.spans:
        return
    inside_words = {position for start, end in words(text) for position in range(start + 1, end)}
    furthest: Span | None = None
    seen = set()
    for span in sorted(record.spans, key=lambda span: (span.start, span.end)):
        span_text = text[span.start : span.end]
        before, after = text[max(0, span.start - 15) : span.start], text[span.end : span.end + 15]
        shown = repr(f"{before}[{span_text[:60]}]{after}")
        if span.start in inside_words or span.end in inside_words:
            yield "a span cuts a word", shown
        if span_text != span_text.strip():
            yield "a span has white space at its edge", shown
        if (span.start, span.end, span.label) in seen:
            yield "a span is given twice", shown
        elif furthest and span.start < furthest.end:
            yield "spans overlap", f"{text[furthest.start : furthest.end][:60]!r} and {span_text[:60]!r}"
        seen.add((span.start, span.end, span.label))
        if not furthest or span.end > furthest.end:
            furthest = span


def _class_keys(record: Record) -> frozenset[str]:
    return frozenset(map(label_key, record.classes))


def _marked_phrases(record: Record) -> set[tuple[str, str | None]]:
    return {
        (record.text[span.start : span.end].casefold(), span.label and label_key(span.label))
        for span in record.spans or ()
    }
