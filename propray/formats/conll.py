"""Reads CoNLL: a token per line, and a blank line after each sentence. A sentence is a row."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.rows import Row
from propray.formats.token_tags import TAG, tagged
from propray.paths import AnyPath
from propray.recipe.data import Source

DOCUMENT = re.compile(r"-DOCSTART-|# ?newdoc|#begin document", re.IGNORECASE)
_HEADERS = {"token", "tokens", "word", "words", "form", "text"}
_QUOTED = re.compile(r'"(?:[^"]|"")*(?:""|[;,])(?:[^"]|"")*"')
_TAG_COLUMN_HINT = "give the tags' column with --tag-column, or tag_column in a recipe"


class _Line(NamedTuple):
    number: int
    cells: list[str]
    document: int
    """The line number at which this token's document starts."""


def matches(path: AnyPath) -> bool:
    """Return whether the file starts like CoNLL, perhaps below a title, whatever its name says."""
    with path.open("rb") as file:
        lines = file.read(2000).decode("utf-8-sig", "replace").strip().splitlines()[1:-1]
    rows = [line.split() for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
    tags = [row[-1] for row in rows]
    tag_like = all(map(TAG.fullmatch, tags)) or 2 * tags.count("O") > len(tags)
    return "O" in tags and tag_like and len(set(map(len, rows))) == 1 and len(rows[0]) > 1


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
        sentences = list(_sentences([line.strip(" \t\n") for line in file], ".tsv" in path.name.lower()))
    lines = [line for sentence in sentences for line in sentence]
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
    runs = [list(run) for _, run in groupby(lines, lambda line: line.cells[0])]
    # A table may name each token's sentence instead of separating sentences with blank lines.
    if len(sentences) == 1 and width > 2 and 2 * len(runs) <= len(lines):
        sentences = runs
    token_column = next(
        (index for index in range(width - 1) if width == 2 or _holds_tokens(sentences, index)), 0
    )
    tag_column = _tag_column(path, lines, token_column + 1, source.tag_column)
    if len(sentences) == len(lines) > 1 and _has_inside_tags(lines, tag_column):
        raise DataError(f"{path}: an empty row follows every token. Keep only those that end a sentence.")
    notes: tuple[str, ...] = ()
    if width > 2:
        notes = (f"columns {token_column + 1} and {tag_column + 1} are read, and no other; see --tag-column",)
    # One marker at the top, as Label Studio writes, does not make the whole file one document.
    has_documents = lines[0].document != lines[-1].document
    offsets: Counter[int] = Counter()
    for sentence in sentences:
        tokens, first = [line.cells[token_column] for line in sentence], sentence[0]
        values: dict[str, Any]
        try:
            values = (
                tagged(tokens, [line.cells[tag_column] for line in sentence])
                if tag_column
                else {"text": " ".join(tokens)}
            )
        except DataError as error:
            raise DataError(f"{path} line {first.number}: {error}") from None
        values[source.text_column] = text = values.pop("text")
        if has_documents:
            values.update(
                doc_id=f"{path.parent.name}/{path.name}:{first.document}", offset=offsets[first.document]
            )
            offsets[first.document] += len(text) + 1
        yield Row(path, first.number, values, notes=notes)


def _sentences(lines: list[str], is_table: bool) -> Iterator[list[_Line]]:
    last_lines = [line for line in lines if line.strip(";,")][-50:]
    # A spreadsheet may have saved it, with its own separator and quotes.
    separators = (
        mark
        for mark in ";,"
        if last_lines and all(mark in line and len(line.split()) == 1 for line in last_lines)
    )
    separator = next(separators, "")
    splits = min((line.count(separator) for line in last_lines), default=0)
    document, before_first_token = 0, True
    sentence: list[_Line] = []
    for number, line in enumerate([*lines, ""], 1):
        cells = (
            line.rsplit(separator, splits) if separator else re.split("\t+" if "\t" in line else " +", line)
        )
        cells = [cell.strip(" ") for cell in cells]
        if separator or is_table:
            cells = [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
        marker = DOCUMENT.match(line)
        if marker or not line.strip(separator):
            if sentence:
                yield sentence
            document, sentence = number if marker else document, []
            continue
        is_comment = not sentence and (cells[0] == "#" or line.startswith("# "))
        is_header = before_first_token and len(cells) > 1 and _HEADERS & {cell.lower() for cell in cells[:-1]}
        if any(map(TAG.fullmatch, cells[1:])) or not (is_comment or is_header):
            sentence.append(_Line(number, cells, document))
            before_first_token = False


def _holds_tokens(sentences: Sequence[Sequence[_Line]], column: int) -> bool:
    """Return whether the column holds tokens, rather than token numbers or sentence or document names."""
    cells_by_sentence = [{line.cells[column] for line in sentence} for sentence in sentences]
    varies = any(len(cells) > 1 for cells in cells_by_sentence) or all(
        len(sentence) == 1 for sentence in sentences
    )
    return varies and not all(cell[:1].isdigit() for cells in cells_by_sentence for cell in cells)


def _has_inside_tags(lines: Sequence[_Line], tag_column: int) -> bool:
    return bool(tag_column) and any(line.cells[tag_column].startswith("I-") for line in lines)


def _tag_column(path: AnyPath, lines: Sequence[_Line], first: int, requested: int | str | None) -> int:
    """Return the index of the tag column, or 0 if there are only tokens.

    `requested` counts from 1. Without it, the last column that holds tags is chosen, from index `first` on.
    """
    width = len(lines[0].cells)
    if requested is not None:
        if not (str(requested).isdigit() and first < int(requested) <= width):
            raise DataError(
                f"{path}: the tag column is {requested}. Give a number from {first + 1} to {width}."
            )
        return int(requested) - 1
    if width == 1:
        return 0
    counts_by_column = {index: Counter(line.cells[index] for line in lines) for index in range(first, width)}
    tag_columns = [index for index, counts in counts_by_column.items() if all(map(TAG.fullmatch, counts))]
    last_counts = counts_by_column[width - 1]
    if tag_columns and (tag_columns[-1] == width - 1 or "O" not in last_counts):
        return tag_columns[-1]
    line = next(line for line in lines if not TAG.fullmatch(line.cells[-1]))
    # Bare labels are fine, but what stands on the first line alone and nowhere else is a title.
    is_title = line.number == 1 and last_counts[line.cells[-1]] == 1 and len(last_counts) > 2
    if "O" in last_counts and not is_title and not any(re.match("[BI]-", tag) for tag in last_counts):
        return width - 1
    raise DataError(
        f"{path} line {line.number}: {line.cells[-1]!r} is not a tag such as O, B-PER or I-PER. "
        f"Remove a title, correct the line, or {_TAG_COLUMN_HINT}."
    )
