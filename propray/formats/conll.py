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
_OPTION = "give the tags' column with --tag-column, or tag_column in a recipe"


class _Line(NamedTuple):
    number: int
    cells: list[str]
    document: int
    """The line at which it starts."""


def matches(path: AnyPath) -> bool:
    """Whether a file whose name does not say so starts like CoNLL, perhaps below a title."""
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
    # A table may name each token's sentence in place of leaving blank lines.
    if len(sentences) == 1 and width > 2 and 2 * len(runs) <= len(lines):
        sentences = runs
    column = next((own for own in range(width - 1) if width == 2 or _holds_tokens(sentences, own)), 0)
    tags = _tag_column(path, lines, column + 1, source.tag_column)
    if len(sentences) == len(lines) > 1 and _continued(lines, tags):
        raise DataError(f"{path}: an empty row follows every token. Keep only those that end a sentence.")
    notes = (f"columns {column + 1} and {tags + 1} are read, and no other; see --tag-column",) * (width > 2)
    # One marker at the top, as Label Studio writes, does not make the whole file one document.
    has_documents = lines[0].document != lines[-1].document
    offsets: Counter[int] = Counter()
    for sentence in sentences:
        tokens, first = [line.cells[column] for line in sentence], sentence[0]
        values: dict[str, Any]
        try:
            values = (
                tagged(tokens, [line.cells[tags] for line in sentence])
                if tags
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
    last = [line for line in lines if line.strip(";,")][-50:]
    # A spreadsheet may have saved it, with its own separator and quotes.
    fitting = (own for own in ";," if last and all(own in line and len(line.split()) == 1 for line in last))
    separator = next(fitting, "")
    splits = min((line.count(separator) for line in last), default=0)
    document, first = 0, True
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
        is_header = first and len(cells) > 1 and _HEADERS & {cell.lower() for cell in cells[:-1]}
        if any(map(TAG.fullmatch, cells[1:])) or not (is_comment or is_header):
            sentence.append(_Line(number, cells, document))
            first = False


def _holds_tokens(sentences: Sequence[Sequence[_Line]], column: int) -> bool:
    """Not if it numbers the tokens, or names their sentence or document."""
    values = [{line.cells[column] for line in sentence} for sentence in sentences]
    varies = any(len(own) > 1 for own in values) or all(len(sentence) == 1 for sentence in sentences)
    return varies and not all(value[:1].isdigit() for own in values for value in own)


def _continued(lines: Sequence[_Line], tags: int) -> bool:
    return bool(tags) and any(line.cells[tags].startswith("I-") for line in lines)


def _tag_column(path: AnyPath, lines: Sequence[_Line], first: int, wanted: int | str | None) -> int:
    """The index of the last one, or 0 if there are only tokens."""
    width = len(lines[0].cells)
    if wanted is not None:
        if not (str(wanted).isdigit() and first < int(wanted) <= width):
            raise DataError(f"{path}: the tag column is {wanted}. Give a number from {first + 1} to {width}.")
        return int(wanted) - 1
    if width == 1:
        return 0
    values = {index: Counter(line.cells[index] for line in lines) for index in range(first, width)}
    fitting = [index for index, own in values.items() if all(map(TAG.fullmatch, own))]
    last = values[width - 1]
    if fitting and (fitting[-1] == width - 1 or "O" not in last):
        return fitting[-1]
    line = next(line for line in lines if not TAG.fullmatch(line.cells[-1]))
    # Bare labels are fine, but what stands on the first line alone and nowhere else is a title.
    is_title = line.number == 1 and last[line.cells[-1]] == 1 and len(last) > 2
    if "O" in last and not is_title and not any(re.match("[BI]-", tag) for tag in last):
        return width - 1
    raise DataError(
        f"{path} line {line.number}: {line.cells[-1]!r} is not a tag such as O, B-PER or I-PER. "
        f"Remove a title, correct the line, or {_OPTION}."
    )
