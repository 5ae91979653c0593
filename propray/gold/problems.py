"""What in gold would hurt training or flatter a score."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from propray.records import Record, Span, is_classified, span_labels
from propray.text.units import words

Splits = Mapping[str, Sequence[tuple[str, Record]]]
"""By name, each split's records and where they stand."""


def find_problems(splits: Splits) -> list[dict[str, Any]]:
    """One entry for each kind, with its `count` and its first `place` and `example`."""
    found: dict[str, dict[str, Any]] = {}
    for what, place, example in chain(_across_rows(splits), _of_classes(splits)):
        found.setdefault(what, {"what": what, "count": 0, "place": place, "example": example})["count"] += 1
    return list(found.values())


def joined(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    """The single labels that hold another label beside a separator, each with that separator."""
    names = dict.fromkeys(record.label for record in records if record.label)
    for mark in "|;#,":
        for name in names:
            if mark in name and any(part.strip() in names for part in name.split(mark)):
                yield name, mark


def _across_rows(splits: Splits) -> Iterator[tuple[str, str, str]]:
    texts: dict[str, tuple[str, str, Record]] = {}
    documents: dict[str, tuple[str, str]] = {}
    labels: dict[str, str] = {}
    for split, rows in splits.items():
        for place, record in rows:
            yield from ((what, place, example) for what, example in _in_row(record))
            for label in (*span_labels(record), *record.classes):
                if (first := labels.setdefault(label.strip().casefold(), label)) != label:
                    yield "labels differ only in case or spacing", place, f"{label!r} and {first!r}"
            if record.doc_id != record.id:
                other, where = documents.setdefault(record.doc_id, (split, place))
                if other != split:
                    yield (
                        f"a document of {other} is also in {split}",
                        place,
                        f"{record.doc_id!r}, as at {where}",
                    )
            other, where, twin = texts.setdefault(
                " ".join(record.text.casefold().split()), (split, place, record)
            )
            if twin is not record and record.text.strip():
                what = "a text comes twice"
                if other != split:
                    what = f"a text of {other} is also in {split}"
                elif None not in (record.spans, twin.spans) and _marked(record) != _marked(twin):
                    what = "a text comes twice, with different spans"
                elif record.classes and twin.classes and set(record.classes) != set(twin.classes):
                    what = "a text comes twice, with different labels"
                yield what, place, f"{record.text[:60]!r}, as at {where}"


def _of_classes(splits: Splits) -> Iterator[tuple[str, str, str]]:
    """Where the labels of whole texts are all that the rows have."""
    if any(record.spans for rows in splits.values() for _, record in rows):
        return
    present = {
        split: {label.casefold(): (place, label) for place, one in reversed(rows) for label in one.classes}
        for split, rows in splits.items()
    }
    everywhere = {key: first for own in present.values() for key, first in own.items()}
    for label, mark in joined([record for rows in splits.values() for _, record in rows]):
        place = everywhere[label.casefold()][0]
        yield "a label looks like several", place, f"{label!r}; if it is, the label separator is {mark!r}"
    for split in filter(present.get, splits):
        for place, record in (row for row in splits[split] if not is_classified(row[1])):
            yield "a label cell is empty", place, repr(record.text[:60])
        for place, label in (everywhere[key] for key in sorted(everywhere.keys() - present[split].keys())):
            yield f"a class has no example in {split}", place, repr(label)


def _in_row(record: Record) -> Iterator[tuple[str, str]]:
    text = record.text
    if not text.strip():
        yield "a text is blank", repr(text)
    inside = {
        position for start, end in (words(text) if record.spans else ()) for position in range(start + 1, end)
    }
    reaching: Span | None = None
    seen = set()
    for span in sorted(record.spans or (), key=lambda span: (span.start, span.end)):
        own = text[span.start : span.end]
        shown = repr(
            f"{text[max(0, span.start - 15) : span.start]}[{own[:60]}]{text[span.end : span.end + 15]}"
        )
        if span.start in inside or span.end in inside:
            yield "a span cuts a word", shown
        if own != own.strip():
            yield "a span has white space at its edge", shown
        if (span.start, span.end, span.label) in seen:
            yield "a span is given twice", shown
        elif reaching and span.start < reaching.end:
            yield "spans overlap", f"{text[reaching.start : reaching.end][:60]!r} and {own[:60]!r}"
        seen.add((span.start, span.end, span.label))
        reaching = span if not reaching or span.end > reaching.end else reaching


def _marked(record: Record) -> set[tuple[str, str | None]]:
    return {(record.text[span.start : span.end].casefold(), span.label) for span in record.spans or ()}
