"""Reads and writes brat's standoff format: NAME.txt with its annotations in NAME.ann."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from propray.errors import DataError
from propray.formats.annotations.offsets import UNTYPED, parse_spans
from propray.formats.files import texts
from propray.formats.notes import Notes
from propray.formats.rows import Row
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

_SPAN = re.compile(r"T\w*\s+(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\s(.*))?")
_OTHER_ANNOTATION = re.compile(r"[REAMN#*]\w*\t")
_LINE = re.compile(r"[^\r\n]+")


def files(path: AnyPath) -> list[AnyPath]:
    """Return the `.ann` file and the `.txt` file that must lie beside it."""
    text = path.with_suffix(".txt")
    if not text.is_file():
        raise DataError(f"{path} has no {text.name} beside it. Keep each text with its annotations.")
    return [path, text]


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    row = texts.read_document(files(path)[1], source)
    if row.values is None:
        yield row
        return
    text = row.values[source.text_column]
    spans: list[dict[str, Any]] = []
    notes = set()
    annotations = path.read_text(encoding=source.encoding or "utf-8").removeprefix("\ufeff")
    for number, line in enumerate(annotations.split("\n"), 1):
        if match := _SPAN.fullmatch(line.rstrip("\r")):
            try:
                line_spans = _parse_span_line(match, text, source)
            except DataError as error:
                raise DataError(f"{path} line {number}: {error}") from None
            spans += line_spans
            if len(line_spans) > 1:
                notes.add("a discontinuous span is read as one span for each piece")
        elif _OTHER_ANNOTATION.match(line):
            notes.add("relations, events, attributes and comments are not read")
        elif line.strip():
            raise DataError(
                f"{path} line {number}: cannot read {line[:60]!r}. A span is written T1, a tab, "
                "its label, start and end, a tab, and its text."
            )
    yield replace(row, file=path, values={**row.values, "spans": spans}, notes=tuple(sorted(notes)))


def _parse_span_line(match: re.Match[str], text: str, source: Source) -> list[dict[str, Any]]:
    """Return the spans of one annotation line.

    brat breaks a span at each line's end, so pieces with only white space between them become one span.
    """
    pieces, position = [], 0
    for start, end in (map(int, piece.split()) for piece in match[2].split(";")):
        pieces.append(
            {"start": start, "end": end, "text": (match[3] or "")[position : position + end - start]}
        )
        position += end - start + 1
    ranges: list[list[int]] = []
    for span in parse_spans(pieces, text, source.offsets) or ():
        if ranges and ranges[-1][1] <= span.start and not text[ranges[-1][1] : span.start].strip():
            ranges[-1][1] = span.end
        else:
            ranges.append([span.start, span.end])
    return [{"start": start, "end": end, "label": match[1], "text": text[start:end]} for start, end in ranges]


def write(records: Iterable[Record], folder: Path, name: str, losses: Notes) -> None:
    used_stems: set[str] = set()
    labels = set()
    for record in records:
        stem = re.sub(r"[^\w-]+", "_", record.id).lstrip("_")[:100] or "text"
        while stem.lower() in used_stems:
            stem += f"-{len(used_stems)}"
        used_stems.add(stem.lower())
        if stem != record.id:
            losses.add("brat names a text by its file, so an id changes", record.id)
        if record.spans is None:
            losses.add("a row that is not annotated gets no .ann file", record.id)
        (folder / f"{stem}.txt").write_bytes(record.text.encode())
        lines = []
        for number, span in enumerate(record.spans or (), 1):
            label = re.sub(r"\s", "_", span.label or UNTYPED)
            if label != (span.label or UNTYPED):
                losses.add("brat's labels have _ in place of white space", record.id)
            pieces = list(_LINE.finditer(record.text, span.start, span.end))
            if not pieces or (pieces[0].start(), pieces[-1].end()) != (span.start, span.end):
                losses.add("brat cannot hold a line break at a span's edge", record.id)
            if pieces:
                labels.add(label)
                offsets = ";".join(f"{piece.start()} {piece.end()}" for piece in pieces)
                lines.append(f"T{number}\t{label} {offsets}\t{' '.join(piece[0] for piece in pieces)}\n")
        if record.spans is not None:
            (folder / f"{stem}.ann").write_bytes("".join(lines).encode())
    sections = ["[entities]", *sorted(labels), "[relations]", "[events]", "[attributes]", ""]
    (folder / "annotation.conf").write_text("\n".join(sections), encoding="utf-8")
