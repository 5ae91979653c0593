"""Reads labelled files into memory, and chooses between annotators' versions of a text."""

from dataclasses import dataclass, replace
from pathlib import PurePath

from propray.errors import DataError
from propray.formats.annotations.labels import label_key
from propray.formats.annotations.offsets import OFFSETS_HINT, count_inside_tokens
from propray.formats.annotations.tools.prodigy import with_verdicts
from propray.formats.annotations.unread_columns import unread_annotation_notes
from propray.formats.files.class_folders import labelled_by_folder
from propray.formats.files.discovery import Part, parts
from propray.formats.notes import Notes
from propray.formats.parsed_row import ParsedRow
from propray.formats.parsing import parsed_rows
from propray.formats.rows import Row, find_column, tokens_in
from propray.recipe.data import Source
from propray.records import Record, Span, has_spans_or_labels, is_classified
from propray.text.units import words


@dataclass(frozen=True)
class LocatedRecord:
    """A record with the place that it was read from."""

    place: str
    """The file and line."""
    record: Record


_Tasks = dict[object, list[tuple[LocatedRecord, ParsedRow]]]
"""A map from each text to every annotator's version of it."""


def read_with_locations(source: Source, notes: Notes) -> list[LocatedRecord]:
    """Read all labelled records with their places. A bad row or a repeated id raises `DataError`."""
    tasks: _Tasks = {}
    first_use_of_id: dict[str, tuple[str, str, str | None]] = {}
    listed = parts(source)
    are_documents = True
    for part in listed:
        for row, parsed_row, record in _read_part(part, source, notes):
            for note in (*row.notes, *parsed_row.notes, *unread_annotation_notes(parsed_row.values, record)):
                notes.add(note, row.place)
            are_documents &= part.format == "text" and row.line is None and not has_spans_or_labels(record)
            if parsed_row.by_hand or part.format == "brat":
                record = _trim_spans(record, row.place, notes)
            # doccano writes a file for each annotator.
            annotator = parsed_row.annotator or PurePath(part.name).stem
            if source.annotator and not parsed_row.by_hand and record.spans is not None:
                raise DataError(
                    f"{row.place}: --annotator is for a labelling tool's export. Filter this file yourself."
                )
            if source.annotator and parsed_row.task is not None and annotator != source.annotator:
                record = replace(record, spans=None, label=None, labels=None)
            key = len(tasks) if parsed_row.task is None else (str(parsed_row.task), record.text)
            # Each project of a tool numbers its tasks from 1.
            file, text, lang = first_use_of_id.setdefault(record.id, (part.name, record.text, record.lang))
            if parsed_row.by_hand and file != part.name and text != record.text:
                doc_id = "" if record.doc_id == record.id else record.doc_id
                record = replace(record, id=f"{part.name}:{record.id}", doc_id=doc_id)
            elif record.lang != lang:
                # A translation gets a new id, but stays in its original's document.
                record = replace(record, id=f"{record.id}:{record.lang}")
            tasks.setdefault(key, []).append((LocatedRecord(row.place, record), parsed_row))
    questions = [parsed_row for versions in tasks.values() for _, parsed_row in versions if parsed_row.asked]
    asked = list(
        {label_key(str(parsed_row.asked)): str(parsed_row.asked) for parsed_row in questions}.values()
    )
    if len(asked) > 1 and any(parsed_row.is_yes_or_no for parsed_row in questions):
        raise DataError(
            f"{source}: its tasks each ask about one of {', '.join(sorted(asked))}, which leaves the others "
            "unknown. Merge the answers for each text, or keep those about one label."
        )
    if not any(placed.record.spans for versions in tasks.values() for placed, _ in versions):
        tasks = _as_classified(tasks)
    chosen = [_choose_version(versions, notes) for versions in tasks.values()]
    if not source.label_column:
        records, verdict_note = with_verdicts([placed.record for placed in chosen])
        if verdict_note:
            notes.add(verdict_note, chosen[0].place)
            chosen = [replace(placed, record=record) for placed, record in zip(chosen, records, strict=True)]
    if are_documents and len(chosen) == len(listed):
        chosen = _with_folders_as_labels(chosen, listed, notes)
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


def _with_folders_as_labels(
    documents: list[LocatedRecord], files: list[Part], notes: Notes
) -> list[LocatedRecord]:
    records = labelled_by_folder([placed.record for placed in documents], [file.name for file in files])
    if records is None:
        return documents
    notes.add("each file's label is the name of its folder", documents[0].place)
    return [replace(placed, record=record) for placed, record in zip(documents, records, strict=True)]


def _read_part(part: Part, source: Source, notes: Notes) -> list[tuple[Row, ParsedRow, Record]]:
    """Read all the rows of a part, and make the checks that no single row allows."""
    rows = []
    for row, parsed_row, record in parsed_rows(part, source, labelled=True):
        if isinstance(record, str):
            raise DataError(f"{row.place}: {record}")
        rows.append((row, parsed_row, record))
    column = source.label_column
    if (
        rows
        and isinstance(column, str)
        and not any(find_column(found.values, column) for _, found, _ in rows)
    ):
        names = ", ".join(map(repr, rows[0][1].values))
        raise DataError(f"{rows[0][0].place}: there is no label column {column!r}, only {names}.")
    with_spans = [(row, record) for row, _, record in rows if record.spans]
    # A row without a text can only count its tokens, and a file has one way of counting.
    lacks_text = any(record.spans and parsed_row.offsets == "tokens" for _, parsed_row, record in rows)
    if not source.offsets and (lacks_text or _offsets_count_tokens(with_spans)):
        hint = OFFSETS_HINT.format("codepoints")
        note = f"the spans' offsets are taken to count tokens; if they count characters, {hint}"
        notes.add(note, with_spans[0][0].place)
        return _read_part(part, source.model_copy(update={"offsets": "tokens"}), notes)
    return rows


def _offsets_count_tokens(rows: list[tuple[Row, Record]]) -> bool:
    """Return whether spans that were read as characters really count their rows' tokens.

    They do if none ends past the last token, and some lie inside tokens. A file that does not list its tokens
    raises `DataError` if most of its spans look so, since it may have split its texts in any way.
    """
    spans = misfits = 0
    lists_tokens = True
    for _, record in rows:
        tokens, own_spans = tokens_in(record.columns), record.spans or ()
        count = len(tokens or words(record.text)) if own_spans else 0
        if any(span.end > count or span.score is not None for span in own_spans):
            return False
        spans += len(own_spans)
        misfits += count_inside_tokens(own_spans, record.text, tokens)
        lists_tokens &= tokens is not None
    if not lists_tokens and 2 * misfits > spans > 1:
        raise DataError(
            f"{rows[0][0].place}: most spans in this file cut a word, and all lie early in their text. "
            f"If their offsets count the words between spaces, {OFFSETS_HINT.format('tokens')}; "
            "if characters, give codepoints instead."
        )
    return lists_tokens and misfits > 0


def _as_classified(tasks: _Tasks) -> _Tasks:
    """Read an export that has text labels and no span as classification. An empty list means no label."""
    if not any(placed.record.classes for versions in tasks.values() for placed, _ in versions):
        return tasks

    def without_spans(placed: LocatedRecord, parsed_row: ParsedRow) -> LocatedRecord:
        record = placed.record
        if not parsed_row.by_hand or record.spans is None:
            return placed
        labels = record.labels if is_classified(record) else ()
        return replace(placed, record=replace(record, spans=None, labels=labels))

    return {
        key: [(without_spans(placed, parsed_row), parsed_row) for placed, parsed_row in versions]
        for key, versions in tasks.items()
    }


def _choose_version(versions: list[tuple[LocatedRecord, ParsedRow]], notes: Notes) -> LocatedRecord:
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
        marked = record.text[span.start : span.end]
        if marked != marked.strip():
            notes.add("white space at a span's edge is left out", place)
        if marked.strip():
            start = span.end - len(marked.lstrip())
            spans.append(replace(span, start=start, end=start + len(marked.strip())))
    return record if record.spans is None else replace(record, spans=spans)
