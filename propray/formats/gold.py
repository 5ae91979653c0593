"""Reads labelled files whole."""

from dataclasses import dataclass, replace

from propray.errors import DataError
from propray.formats.layout import parts
from propray.formats.notes import Notes
from propray.formats.parsing import readings
from propray.formats.tools.reading import Reading
from propray.recipe.schema import Source
from propray.records import Record, Span


@dataclass(frozen=True)
class Placed:
    place: str
    """The file and line."""
    record: Record


def read_placed(source: Source, notes: Notes) -> list[Placed]:
    """The first bad row stops the read, and so does an id that comes twice."""
    tasks: dict[object, list[tuple[Placed, Reading]]] = {}
    for part in parts(source):
        for row, reading, record in readings(part, source, labelled=True):
            if isinstance(record, str):
                raise DataError(f"{row.place}: {record}")
            for note in (*row.notes, *reading.notes):
                notes.add(note, row.place)
            if reading.by_hand or part.format == "brat":
                record = _trimmed(record, row.place, notes)
            # doccano writes a file for each annotator.
            who = reading.annotator or (
                part.name.rpartition("/")[2].partition(".")[0] if reading.task else None
            )
            if source.annotator and reading.task is not None and who != source.annotator:
                record = replace(record, spans=None)
            key = len(tasks) if reading.task is None else (str(reading.task), record.text)
            tasks.setdefault(key, []).append((Placed(row.place, record), reading))
    found = [_chosen(versions, notes) for versions in tasks.values()]
    places: dict[str, str] = {}
    for item in found:
        if item.record.id in places:
            raise DataError(
                f"{item.place}: the id {item.record.id!r} is also at {places[item.record.id]}. "
                "Give each row its own."
            )
        places[item.record.id] = item.place
    if source.annotator and all(item.record.spans is None for item in found):
        raise DataError(
            f"{source} holds no work of the annotator {source.annotator!r}. Check the id or name."
        )
    return found


def _chosen(versions: list[tuple[Placed, Reading]], notes: Notes) -> Placed:
    done = [version for version in versions if version[0].record.spans is not None] or versions
    if len({frozenset((s.start, s.end, s.label) for s in item.record.spans or ()) for item, _ in done}) > 1:
        notes.add("annotators disagree, and the latest is read; see --annotator", done[0][0].place)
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
