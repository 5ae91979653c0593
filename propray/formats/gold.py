"""Reads labelled files into memory, and chooses between annotators' versions of a text."""

from dataclasses import dataclass, replace
from pathlib import PurePath

from propray.errors import DataError
from propray.formats.discovery import parts
from propray.formats.notes import Notes
from propray.formats.offsets import SPAN_KEYS
from propray.formats.parsing import readings
from propray.formats.rows import find_column
from propray.formats.tools.reading import Reading, listed
from propray.recipe.data import Source
from propray.records import Record, Span, is_classified


@dataclass(frozen=True)
class LocatedRecord:
    """A record with the place that it was read from."""

    place: str
    """The file and line."""
    record: Record


_Tasks = dict[object, list[tuple[LocatedRecord, Reading]]]
"""A map from each text to every annotator's version of it."""


def read_with_locations(source: Source, notes: Notes) -> list[LocatedRecord]:
    """Read all labelled records with their places. A bad row or a repeated id raises `DataError`."""
    tasks: _Tasks = {}
    first_use_of_id: dict[str, tuple[str, str, str | None]] = {}
    for part in parts(source):
        for row, reading, record in readings(part, source, labelled=True):
            if isinstance(record, str):
                raise DataError(f"{row.place}: {record}")
            for note in (*row.notes, *reading.notes, *_unread_key_notes(reading)):
                notes.add(note, row.place)
            if reading.by_hand or part.format == "brat":
                record = _trim_spans(record, row.place, notes)
            # doccano writes a file for each annotator.
            annotator = reading.annotator or PurePath(part.name).stem
            if source.annotator and not reading.by_hand and record.spans is not None:
                raise DataError(
                    f"{row.place}: --annotator is for a labelling tool's export. Filter this file yourself."
                )
            if source.annotator and reading.task is not None and annotator != source.annotator:
                record = replace(record, spans=None, label=None, labels=None)
            key = len(tasks) if reading.task is None else (str(reading.task), record.text)
            # Each project of a tool numbers its tasks from 1.
            file, text, lang = first_use_of_id.setdefault(record.id, (part.name, record.text, record.lang))
            if reading.by_hand and file != part.name and text != record.text:
                doc_id = "" if record.doc_id == record.id else record.doc_id
                record = replace(record, id=f"{part.name}:{record.id}", doc_id=doc_id)
            elif record.lang != lang:
                # A translation gets a new id, but stays in its original's document.
                record = replace(record, id=f"{record.id}:{record.lang}")
            tasks.setdefault(key, []).append((LocatedRecord(row.place, record), reading))
    asked = {reading.asked for versions in tasks.values() for _, reading in versions if reading.asked}
    if len(asked) > 1:
        raise DataError(
            f"{source}: its tasks each ask about one of {', '.join(sorted(asked))}, which leaves the others "
            "unknown. Merge the answers for each text, or keep those about one label."
        )
    if not any(placed.record.spans for versions in tasks.values() for placed, _ in versions):
        tasks = _as_classified(tasks)
    chosen = [_choose_version(versions, notes) for versions in tasks.values()]
    places: dict[str, str] = {}
    for placed in chosen:
        if placed.record.id in places:
            raise DataError(
                f"{placed.place}: the id {placed.record.id!r} is also at {places[placed.record.id]}. "
                "Give each row its own, or each translation its `lang`."
            )
        places[placed.record.id] = placed.place
    if source.annotator and all(
        placed.record.spans is None and not placed.record.classes for placed in chosen
    ):
        raise DataError(
            f"{source} holds no work of the annotator {source.annotator!r}. Check the id or name."
        )
    return chosen


def _as_classified(tasks: _Tasks) -> _Tasks:
    """Read an export that has text labels and no span as classification. An empty list means no label."""
    if not any(placed.record.classes for versions in tasks.values() for placed, _ in versions):
        return tasks

    def without_spans(placed: LocatedRecord, reading: Reading) -> LocatedRecord:
        record = placed.record
        if not reading.by_hand or record.spans is None:
            return placed
        labels = record.labels if is_classified(record) else ()
        return replace(placed, record=replace(record, spans=None, labels=labels))

    return {
        key: [(without_spans(placed, reading), reading) for placed, reading in versions]
        for key, versions in tasks.items()
    }


def _unread_key_notes(reading: Reading) -> list[str]:
    spans = listed(reading.values.get(find_column(reading.values, "spans") or "")) or []
    keys = {key for span in spans if isinstance(span, dict) for key in span if key.lower() not in SPAN_KEYS}
    return [f"a span's {key} is not read" for key in sorted(keys)]


def _choose_version(versions: list[tuple[LocatedRecord, Reading]], notes: Notes) -> LocatedRecord:
    """Return the annotated version of highest rank, or the last of a tie, and note any disagreement."""
    if len(versions) == 1:
        return versions[0][0]
    annotated = [version for version in versions if version[0].record.spans is not None]
    annotated = annotated or [version for version in versions if is_classified(version[0].record)] or versions
    annotations = (
        [(span.start, span.end, span.label) for span in placed.record.spans or ()] or placed.record.classes
        for placed, _ in annotated
    )
    if len(set(map(frozenset, annotations))) > 1:
        notes.add(
            "annotators disagree, and the latest or else the last is read; see --annotator",
            annotated[0][0].place,
        )
    return max(reversed(annotated), key=lambda version: version[1].rank)[0]


def _trim_spans(record: Record, place: str, notes: Notes) -> Record:
    spans: list[Span] = []
    for span in record.spans or ():
        words = record.text[span.start : span.end]
        if words != words.strip():
            notes.add("white space at a span's edge is left out", place)
        if words.strip():
            start = span.end - len(words.lstrip())
            spans.append(replace(span, start=start, end=start + len(words.strip())))
    return record if record.spans is None else replace(record, spans=spans)
