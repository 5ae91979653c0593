"""Reads and writes CSV and TSV. Every cell is read as text, so `NA` and `null` stay words."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from propray.errors import DataError, counted
from propray.formats.files.compression import opened
from propray.formats.files.headers import (
    LINES_ABOVE_HEADER,
    Cells,
    NoHeaderError,
    find_header,
    is_single_quoted,
    names_and_rows,
    separator_without_header,
)
from propray.formats.files.jsonl import dumped
from propray.formats.notes import Notes
from propray.formats.rows import NOT_UTF8, UNDECODED, Row
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

_QUOTED_COLUMN = "propray_quoted"
_ANSWERS = ("label", "labels", "spans", "score")
_SUGGESTIONS = frozenset(f"suggested_{name}" for name in _ANSWERS)
"""The columns that mark a review sheet, also once `propray_quoted` has been deleted."""
_MARKDOWN_FENCE = "```"
_TRIAL_CHARACTERS = 200_000
"""So much of a TSV file is read before any row is given out, to see whether it uses quoting."""
_UNQUOTED = "the file does not follow the rules of quoting, so its quotes are read as text"
_SINGLE_QUOTES = """pass --quote "'", or set quote: "'" beside the path in a recipe"""


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    # The row limit is checked per row, so that one large cell does not end the file.
    csv.field_size_limit(2**31 - 1)
    with (
        opened(path, source.encoding) as raw,
        io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape", newline="") as file,
    ):
        head = list(islice(file, LINES_ABOVE_HEADER))
        if not head:
            raise NoHeaderError(f"{path} is empty.")
        if source.quote == '"' and is_single_quoted(head):
            raise DataError(f"{path}: its cells are in single quotes. To read it, {_SINGLE_QUOTES}.")
        separator = separator_without_header(head, source)
        is_numbered = separator is not None
        skipped, separator = (0, separator) if separator else find_header(head, path, source)
        top = "".join(head) if is_numbered else head[skipped]
        # Spaces that follow every separator of the header belong to the separator.
        padded = top.count(f"{separator} ") == top.count(separator) > 0
        uses_quoting = separator != "\t" or source.quote != '"' or ('"' in top and not is_numbered)
        lines = chain(head[skipped:], file)
        rows = _split(path, lines, skipped + 1, separator, source.quote, padded, uses_quoting)
        has_title = any(line.strip(f"{separator} \r\n") for line in head[:skipped])
        names, rows = names_and_rows(path, rows, source, is_numbered, has_title)
        is_unlisted_sheet = _QUOTED_COLUMN not in names and not _SUGGESTIONS.isdisjoint(names)
        for number, cells, notes in rows:
            if cells == [_MARKDOWN_FENCE] and len(names) > 1:
                continue
            cells = list(map(_unescaped, cells)) if is_unlisted_sheet else cells
            problem = None
            if UNDECODED.search("".join(cells)):
                problem = NOT_UTF8
            elif any(cells[len(names) :]) or (
                len(cells) < len(names) and (is_numbered or _UNQUOTED in notes)
            ):
                problem = (
                    f"{counted(len(cells), 'cell')} under {counted(len(names), 'column')}. "
                    f"Quote text that holds {separator!r} or a line break."
                )
                if source.quote == '"' and any(cell.startswith("'") for cell in cells):
                    problem += f" If the file has single quotes, {_SINGLE_QUOTES}."
            yield Row(path, number, None if problem else row_values(names, cells, source), problem, notes)


def _split(
    path: AnyPath,
    lines: Iterator[str],
    first: int,
    separator: str,
    quote: str,
    padded: bool,
    uses_quoting: bool,
) -> Iterator[Cells]:
    """Yield the cells of each row, from the line numbered `first` on.

    Many TSV files use no quoting. One that breaks its rules before any sign of it is split at each tab.
    """
    held_lines: list[str] = []
    held_rows: list[Cells] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            held_lines.append(line)
            yield line

    reader = csv.reader(
        remembered(), delimiter=separator, quotechar=quote, skipinitialspace=padded, strict=True
    )
    number, width, characters = first, 0, 0
    try:
        for cells in reader:
            last = first + reader.line_num - 1
            if separator == "\t":
                width, characters = max(width, len(cells)), characters + len(held_lines[-1])
                if last > number and _swallows_rows(cells, width):
                    raise csv.Error("a quote that opens here takes in whole rows below it")
                uses_quoting = uses_quoting or last > number or _has_doubled_quotes(cells, held_lines[-1])
            held_rows.append(Cells(number, cells))
            number = last + 1
            if uses_quoting or characters > _TRIAL_CHARACTERS:
                yield from held_rows
                held_rows.clear()
                held_lines.clear()
    except csv.Error as error:
        if uses_quoting:
            remedy = f"Close the quote, and write a quote inside a cell as {quote * 2}."
            if quote == '"':
                remedy += f" If the file has single quotes, {_SINGLE_QUOTES}."
            raise DataError(f"{path} line {number}: {error}. {remedy}") from None
        start = held_rows[0].number if held_rows else number
        held_rows.clear()
        for number, line in enumerate(chain(held_lines, lines), start):
            yield Cells(number, line.rstrip("\r\n").split("\t"), (_UNQUOTED,))
    yield from held_rows


def _has_doubled_quotes(cells: list[str], line: str) -> bool:
    return '""' in line and any('"' in cell and '"' + cell.replace('"', '""') + '"' in line for cell in cells)


def _swallows_rows(cells: list[str], columns: int) -> bool:
    """Return whether a quoted cell has taken in whole rows of a TSV file.

    Many TSV files use no quoting, so that a quote is just text. Then every line has all its tabs.
    """
    lines = [line for line in "\t".join(cells).split("\n") if line.strip("\r")]
    return len(lines) > 1 and columns > 1 and all(line.count("\t") == columns - 1 for line in lines)


def row_values(names: list[str], cells: list[str], source: Source) -> dict[str, str | None]:
    """Return the row's cells by column name.

    An empty cell is null, except for the text. An empty cell in a column without a name is left out.
    """
    cells = cells + [""] * (len(names) - len(cells))
    if _QUOTED_COLUMN in names:
        names, cells = _without_apostrophes(names, cells)
    return {
        name or f"column_{index}": cell if cell or name.lower() == source.text_column.lower() else None
        for index, (name, cell) in enumerate(zip(names, cells, strict=False), 1)
        if name or cell
    }


def _without_apostrophes(names: list[str], cells: list[str]) -> tuple[list[str], list[str]]:
    """Undo what `write` did to a row's formulas, though columns may have moved and answers been copied since.

    While the row's list of positions still fits, it spares a cell that had an apostrophe of its own.
    """
    position = names.index(_QUOTED_COLUMN)
    numbers = cells[position].split()
    names, cells = names[:position] + names[position + 1 :], cells[:position] + cells[position + 1 :]
    listed = [cell for number, cell in enumerate(cells, 1) if str(number) in numbers]
    fits = len(listed) == len(numbers) and all(_unescaped(cell) != cell for cell in listed)
    return list(map(_unescaped, names)), [
        _unescaped(cell) if not fits or cell in listed or name.lower() in _ANSWERS else cell
        for name, cell in zip(names, cells, strict=False)
    ]


def _needs_apostrophe(cell: str) -> bool:
    """Return whether the cell is a formula, or would be read back as one that was given an apostrophe."""
    return is_formula(cell.lstrip("'"))


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell


def to_cells(records: Iterable[Record], losses: Notes) -> Iterator[list[str]]:
    """Yield a header, then the cells of each record.

    Spans quote their text, which keeps them right if line ends are changed.
    """
    names = list(dict.fromkeys(name for record in records for name in record.to_dict())) or ["id", "text"]
    yield names
    for record in records:
        row = record.to_dict()
        for span in row.get("spans", ()):
            span["text"] = record.text[span["start"] : span["end"]]
        for name in row:
            is_plain = row[name] is None or type(row[name]) in (str, int, float)
            if name != "spans" and not is_plain:
                losses.add(
                    f"a table's cells have no types, so the column {name} is written as text", record.id
                )
        values = (row.get(name) for name in names)
        yield [
            "" if value is None else value if isinstance(value, str) else dumped(value) for value in values
        ]


def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    """Write the records as CSV, or as TSV if `name` ends in `.tsv`.

    A cell that a spreadsheet would run as a formula gets an apostrophe, and a last column lists those cells.
    """
    has_formulas = any(_needs_apostrophe(cell) for row in to_cells(records, Notes()) for cell in row)
    with draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if name.lower().endswith(".tsv") else ",")
        for number, row in enumerate(to_cells(records, losses)):
            quoted = " ".join(str(index) for index, cell in enumerate(row, 1) if _needs_apostrophe(cell))
            if quoted:
                losses.add(
                    f"a cell that starts like a formula gets an apostrophe, listed in {_QUOTED_COLUMN}",
                    row[0],
                )
            cells = ["'" + cell if _needs_apostrophe(cell) else cell for cell in row]
            if has_formulas:
                cells.append(quoted if number else _QUOTED_COLUMN)
            writer.writerow(cells)


def is_formula(cell: str) -> bool:
    """Return whether a spreadsheet would run the cell. A negative number is no formula."""
    is_number = re.fullmatch(r"-\d+(\.\d+)?(e[-+]\d+)?", cell)
    return cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number
