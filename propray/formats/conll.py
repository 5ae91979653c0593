"""CoNLL: a token per line, and a blank line after each sentence. A sentence is a row."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.notes import Notes
from propray.formats.offsets import UNTYPED
from propray.formats.rows import Row
from propray.formats.token_tags import TAG, tagged
from propray.paths import Place
from propray.recipe.schema import Source
from propray.records import Record, Span

_DOCUMENT = re.compile(r"-DOCSTART-|# ?newdoc|#begin document", re.IGNORECASE)
_HEADERS = ("token", "tokens", "word", "words", "form")


class _Line(NamedTuple):
    number: int
    cells: list[str]


def matches(path: Place) -> bool:
    """Whether a file whose name does not say so starts like CoNLL."""
    with path.open("rb") as file:
        lines = file.read(2000).decode("utf-8-sig", "replace").splitlines()[:-1]
    tags = [line.split()[-1] for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
    return (
        "O" in tags
        and all(TAG.fullmatch(tag) for tag in tags)
        and all(len(line.split()) < 9 for line in lines)
    )


def read(path: Place, source: Source) -> Iterator[Row]:
    with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
        sentences = list(_sentences(file))
    lines = [line for _, sentence in sentences for line in sentence]
    if not lines:
        return
    width = len(lines[-1].cells)
    for line in lines:
        if len(line.cells) != width:
            raise DataError(
                f"{path} line {line.number}: {' '.join(line.cells)[:60]!r} has {len(line.cells)} columns, "
                f"and the last line {width}. Remove a title, or give each token all its columns, "
                "with tabs between them."
            )
    numbered = width > 2 and all(line.cells[0][:1].isdigit() for line in lines)
    tags, notes = _tag_column(path, lines, 1 + numbered, source.tag_column)
    # One marker at the top, as Label Studio writes, does not make the whole file one document.
    has_documents = sentences[0][0] != sentences[-1][0]
    offsets: dict[int, int] = {}
    for document, sentence in sentences:
        tokens = [line.cells[numbered] for line in sentence]
        values = (
            tagged(tokens, [line.cells[tags] for line in sentence]) if tags else {"text": " ".join(tokens)}
        )
        values[source.text_column] = text = values.pop("text")
        if has_documents:
            values.update(doc_id=f"{path.name}:{document}", offset=offsets.setdefault(document, 0))
            offsets[document] += len(text) + 1
        yield Row(path, sentence[0].number, values, notes=notes)


def _sentences(file: IO[str]) -> Iterator[tuple[int, list[_Line]]]:
    """Each with the line at which its document starts."""
    lines = [line.strip(" \t\n") for line in file]
    filled = [line for line in lines if line.strip(";,")]
    # A spreadsheet may have saved it.
    separator = next(
        (
            own
            for own in ";,"
            if filled and all(own in line and len(line.split()) == 1 for line in filled[-50:])
        ),
        "",
    )
    document, first = 0, True
    sentence: list[_Line] = []
    for number, line in enumerate([*lines, ""], 1):
        if separator:
            cells = line.rsplit(separator, filled[-1].count(separator)) if line.strip(separator) else []
        else:
            cells = (
                [cell.strip(" ") for cell in re.split("\t+" if "\t" in line else " +", line)] if line else []
            )
        marker = _DOCUMENT.match(line)
        if marker or not cells:
            if sentence:
                yield document, sentence
            document, sentence = number if marker else document, []
        elif not any(map(TAG.fullmatch, cells[1:])) and (
            (line.startswith("#") and not sentence and "\t" not in line)
            or (first and cells[0].lower() in _HEADERS)
        ):
            continue
        else:
            sentence.append(_Line(number, cells))
            first = False


def _tag_column(
    path: Place, lines: Sequence[_Line], first: int, wanted: int | str | None
) -> tuple[int, tuple[str, ...]]:
    """Its index, or 0 if there are only tokens, and what to tell the user of the choice."""
    width = len(lines[0].cells)
    if wanted is not None:
        if not (str(wanted).isdigit() and first < int(wanted) <= width):
            raise DataError(f"{path}: the tag column is {wanted}. Give a number from {first + 1} to {width}.")
        return int(wanted) - 1, ()
    if width == 1:
        return 0, ()
    values = {index: {line.cells[index] for line in lines} for index in range(first, width)}
    fitting = [index for index, own in values.items() if all(map(TAG.fullmatch, own))]
    last = values[width - 1]
    bare = "O" in last and not any(re.match("[BI]-", tag) for tag in last)
    if (not fitting and not bare) or (width - 1 not in fitting and not bare and "O" in last):
        line = next(line for line in lines if not TAG.fullmatch(line.cells[-1]))
        raise DataError(
            f"{path} line {line.number}: {line.cells[-1]!r} is not a tag such as O, B-PER or I-PER. "
            "Correct or remove the line, or give the tags' column with --tag-column (tag_column)."
        )
    chosen = width - 1 if bare else fitting[-1]
    choice = f"several columns hold tags, and column {chosen + 1} is read; --tag-column picks another"
    return chosen, (choice,) if len(fitting) > 1 else ()


def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    """In IOB2. Tokens are what white space and the spans' edges set apart."""
    document = None
    with draft.open("w", encoding="utf-8", newline="\n") as file:
        for record in records:
            if record.spans is None or not record.text.strip() or _DOCUMENT.search(record.text):
                losses.add(
                    "CoNLL cannot hold a row that is blank, not annotated or a document marker", record.id
                )
                continue
            if document not in (None, record.doc_id) or record.doc_id != record.id:
                file.write("-DOCSTART-\tO\n\n" * (document != record.doc_id))
                document = record.doc_id
            pairs = list(_tokens(record, _apart(record, losses)))
            if " ".join(token for token, _ in pairs) != record.text:
                losses.add("CoNLL puts exactly one space between tokens, so the spacing changes", record.id)
            file.write("".join(f"{token}\t{tag}\n" for token, tag in pairs) + "\n")


def _apart(record: Record, losses: Notes) -> list[Span]:
    kept: list[Span] = []
    for span in sorted(record.spans or (), key=lambda span: span.start - span.end):
        if not record.text[span.start : span.end].strip():
            losses.add("CoNLL cannot hold a span of white space", record.id)
        elif any(span.start < other.end and other.start < span.end for other in kept):
            losses.add("CoNLL cannot hold overlapping spans, so the longer one is kept", record.id)
        else:
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def _tokens(record: Record, spans: Sequence[Span]) -> Iterator[tuple[str, str]]:
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(record.text)]
    for number, (start, end) in enumerate(pairwise(edges)):
        label = " ".join((spans[number // 2].label or UNTYPED).split()) if number % 2 else None
        for index, token in enumerate(record.text[start:end].split()):
            yield token, f"{'I' if index else 'B'}-{label}" if label else "O"
