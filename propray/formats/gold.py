"""Reads labelled files whole."""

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
class Placed:
    place: str
    """The file and line."""
    record: Record


_Tasks = dict[object, list[tuple[Placed, Reading]]]
"""Each text, with every annotator's version of it."""


def read_placed(source: Source, notes: Notes) -> list[Placed]:
    """The first bad row stops the read, and so does an id that comes twice."""
    tasks: _Tasks = {}
    owners: dict[str, tuple[str, str, str | None]] = {}
    for part in parts(source):
        for row, reading, record in readings(part, source, labelled=True):
            if isinstance(record, str):
                raise DataError(f"{row.place}: {record}")
            for note in (*row.notes, *reading.notes, *_unread(reading)):
                notes.add(note, row.place)
            if reading.by_hand or part.format == "brat":
                record = _trimmed(record, row.place, notes)
            # doccano writes a file for each annotator.
            who = reading.annotator or PurePath(part.name).stem
            if source.annotator and not reading.by_hand and record.spans is not None:
                raise DataError(
                    f"{row.place}: --annotator is for a labelling tool's export. Filter this file yourself."
                )
            if source.annotator and reading.task is not None and who != source.annotator:
                record = replace(record, spans=None, label=None, labels=None)
            key = len(tasks) if reading.task is None else (str(reading.task), record.text)
            # Each project of a tool numbers its tasks from 1.
            file, text, lang = owners.setdefault(record.id, (part.name, record.text, record.lang))
            if reading.by_hand and file != part.name and text != record.text:
                own = "" if record.doc_id == record.id else record.doc_id
                record = replace(record, id=f"{part.name}:{record.id}", doc_id=own)
            elif record.lang != lang:
                # A translation, which stays in its original's document.
                record = replace(record, id=f"{record.id}:{record.lang}")
            tasks.setdefault(key, []).append((Placed(row.place, record), reading))
    if len(asked := {reading.asked for own in tasks.values() for _, reading in own if reading.asked}) > 1:
        raise DataError(
            f"{source}: its tasks each ask about one of {', '.join(sorted(asked))}, which leaves the others "
            "unknown. Merge the answers for each text, or keep those about one label."
        )
    if not any(item.record.spans for own in tasks.values() for item, _ in own):
        tasks = _as_classified(tasks)
    found = [_chosen(versions, notes) for versions in tasks.values()]
    places: dict[str, str] = {}
    for item in found:
        if item.record.id in places:
            raise DataError(
                f"{item.place}: the id {item.record.id!r} is also at {places[item.record.id]}. "
                "Give each row its own, or each translation its `lang`."
            )
        places[item.record.id] = item.place
    if source.annotator and all(item.record.spans is None and not item.record.classes for item in found):
        raise DataError(
            f"{source} holds no work of the annotator {source.annotator!r}. Check the id or name."
        )
    return found


def _as_classified(tasks: _Tasks) -> _Tasks:
    """Where a tool's export has labels and not one span, its empty lists mean no label."""
    if not any(item.record.classes for own in tasks.values() for item, _ in own):
        return tasks

    def mended(item: Placed, reading: Reading) -> Placed:
        record = item.record
        if not reading.by_hand or record.spans is None:
            return item
        labels = record.labels if is_classified(record) else ()
        return replace(item, record=replace(record, spans=None, labels=labels))

    return {key: [(mended(*both), both[1]) for both in own] for key, own in tasks.items()}


def _unread(reading: Reading) -> list[str]:
    spans = listed(reading.values.get(find_column(reading.values, "spans") or "")) or []
    keys = {key for span in spans if isinstance(span, dict) for key in span if key.lower() not in SPAN_KEYS}
    return [f"a span's {key} is not read" for key in sorted(keys)]


def _chosen(versions: list[tuple[Placed, Reading]], notes: Notes) -> Placed:
    if len(versions) == 1:
        return versions[0][0]
    done = [version for version in versions if version[0].record.spans is not None]
    done = done or [version for version in versions if is_classified(version[0].record)] or versions
    marks = (
        [(s.start, s.end, s.label) for s in item.record.spans or ()] or item.record.classes
        for item, _ in done
    )
    if len(set(map(frozenset, marks))) > 1:
        notes.add(
            "annotators disagree, and the latest or else the last is read; see --annotator", done[0][0].place
        )
    return max(reversed(done), key=lambda version: version[1].rank)[0]


def _trimmed(record: Record, place: str, notes: Notes) -> Record:
    spans: list[Span] = []
    for span in record.spans or ():
        words = record.text[span.start : span.end]
        if words != words.strip():
            notes.add("white space at a span's edge is left out", place)
        if words.strip():
            start = span.end - len(words.lstrip())
            spans.append(replace(span, start=start, end=start + len(words.strip())))
    return record if record.spans is None else replace(record, spans=spans)
