"""Reads and writes CSV and TSV. Every cell is read as text, so `NA` and `null` stay words."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.jsonl import dumped
from propray.formats.notes import Notes
from propray.formats.rows import NAME_THE_TEXT, NOT_UTF8, UNDECODED, Row
from propray.formats.tools import jigsaw
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

_SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 20
_QUOTED_COLUMN = "propray_quoted"
_HEADER_WORDS = {"text", "label", "labels", "sentence"}
_TRIAL_CHARACTERS = 200_000
"""So much of a TSV file is read before any row is given out, to see whether it uses quoting."""
_UNQUOTED = "the file does not follow the rules of quoting, so its quotes are read as text"


class Cells(NamedTuple):
    """One row of a table, with the number of the line that it starts on."""

    number: int
    cells: list[str]
    notes: tuple[str, ...] = ()


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    # The row limit is checked per row, so that one large cell does not end the file.
    csv.field_size_limit(2**31 - 1)
    with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape", newline="") as file:
        head = list(islice(file, LINES_ABOVE_HEADER))
        separator = _separator_without_header(head, source)
        is_numbered = separator is not None
        skipped, separator = (0, separator) if separator else _find_header(head, path, source)
        header = "" if is_numbered else head[skipped]
        rows = _split(path, chain(head[skipped:], file), skipped + 1, separator, header)
        names, rows = names_and_rows(path, rows, source, is_numbered)
        for number, cells, notes in rows:
            problem = None
            if UNDECODED.search("".join(cells)):
                problem = NOT_UTF8
            elif any(cells[len(names) :]) or (
                len(cells) < len(names) and (is_numbered or _UNQUOTED in notes)
            ):
                problem = (
                    f"{len(cells)} cells under {len(names)} columns. Quote text that holds {separator!r} "
                    "or a line break."
                )
            yield Row(path, number, None if problem else row_values(names, cells, source), problem, notes)


def _split(path: AnyPath, lines: Iterator[str], first: int, separator: str, header: str) -> Iterator[Cells]:
    """Yield the cells of each row, from the line numbered `first` on.

    Many TSV files use no quoting. One that breaks its rules before any sign of it is split at each tab.
    """
    held_lines: list[str] = []
    held_rows: list[Cells] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            held_lines.append(line)
            yield line

    # Spaces that follow every separator of the header belong to the separator.
    padded = header.count(f"{separator} ") == header.count(separator) > 0
    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=padded, strict=True)
    uses_quoting = separator != "\t" or '"' in header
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
            raise DataError(
                f'{path} line {number}: {error}. Close the quote, and write a quote inside a cell as "".'
            ) from None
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


def has_numbered_columns(rows: Sequence[list[str]], source: Source) -> bool:
    """Return whether the text's column is given by its number, judging by a table's first rows.

    A number may also be a name in a header, as pandas writes them. Then no numbers stand below it.
    """
    if not source.text_column.isdecimal():
        return False
    first, *others = [[cell.strip() for cell in cells] for cells in rows if any(cells)] or [[]]
    if source.text_column not in first or not others:
        return True
    index = first.index(source.text_column)
    return any(cell.isdecimal() for cells in others for cell in cells[index : index + 1])


def names_and_rows(
    path: AnyPath, rows: Iterator[Cells], source: Source, is_numbered: bool
) -> tuple[list[str], Iterator[Cells]]:
    """Return the names of the columns, and the rows that hold data.

    `rows` starts at the header. In a table without one, the columns that `source` names get their numbers.
    """
    rows = (row for row in rows if any(cell.strip() for cell in row.cells))
    if not is_numbered:
        number, header, _ = next(rows)
        return _column_names(header, f"{path} line {number}"), _without_header(rows, header)
    head = list(islice(rows, LINES_ABOVE_HEADER))
    width = _usual_width([row.cells for row in head])
    if not 1 <= (text_number := int(source.text_column)) <= width:
        raise DataError(f"{path}: the text's column is {text_number}. Give a number from 1 to {width}.")
    wanted = {source.text_column, source.id_column}
    wanted |= (
        {source.label_column} if isinstance(source.label_column, str) else {*(source.label_column or ())}
    )
    names = [str(number) if str(number) in wanted else "" for number in range(1, width + 1)]
    header, start = [], 0
    for start, (_, cells, _) in enumerate(head):  # noqa: B007
        is_title = len(cells) < width or (sum(map(bool, cells)) == 1 and not cells[text_number - 1])
        if not header and not is_title and _HEADER_WORDS & set(map(_folded, cells)):
            header = cells
        elif not is_title:
            break
    if start:
        note = "the lines above this row are taken for a title or a header, and are not read"
        head[start] = head[start]._replace(notes=(*head[start].notes, note))
    return names, _without_header(chain(head[start:], rows), header)


def _without_header(rows: Iterable[Cells], header: list[str]) -> Iterator[Cells]:
    """Leave out the copies of the header that remain where files were joined."""
    names = list(filter(None, map(_folded, header)))
    notes: tuple[str, ...] = ()
    for row in rows:
        # The first test spares nearly every row the second.
        may_be_header = len(names) > 1 and sum(map(len, row.cells)) < 2 * sum(map(len, header)) + 10
        if may_be_header and list(filter(None, map(_folded, row.cells))) == names:
            notes = ("the header comes again above this row, and is not read as a row",)
        else:
            yield row._replace(notes=row.notes + notes) if notes else row
            notes = ()


def _folded(cell: str) -> str:
    return cell.strip('\ufeff" ').lower()


def _usual_width(rows: Sequence[list[str]]) -> int:
    widths = Counter(len(cells) for cells in rows if any(cells))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator_without_header(lines: list[str], source: Source) -> str | None:
    """Return the separator of a table whose columns are named by number, or None for any other table."""
    if not source.text_column.isdecimal():
        return None
    # In a single column, the tab is the separator that splits nothing.
    best, best_count = "\t", 0
    for separator in "\t;|,":
        quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
        rows = [cells for cells in csv.reader(lines, delimiter=separator, quoting=quoting) if any(cells)]
        width = _usual_width(rows)
        count = sum(len(cells) == width for cells in rows)
        if width >= max(2, int(source.text_column)) and count > best_count and 2 * count >= len(rows):
            best, best_count = separator, count
    return best if has_numbered_columns(list(csv.reader(lines, delimiter=best)), source) else None


def _column_names(cells: list[str], place: str) -> list[str]:
    """Return the header's names without surrounding spaces, and refuse a name that comes twice."""
    names = [name.strip() for name in cells]
    if duplicate := next((name for name in names if name and names.count(name) > 1), None):
        raise DataError(f"{place}: two columns are named {duplicate!r}. Rename one.")
    return names


def row_values(names: list[str], cells: list[str], source: Source) -> dict[str, str | None]:
    """Return the row's cells by column name.

    An empty cell is null, except for the text. An empty cell in a column without a name is left out.
    """
    cells = cells + [""] * (len(names) - len(cells))
    if _QUOTED_COLUMN in names:
        names, position = list(names), names.index(_QUOTED_COLUMN)
        del names[position]
        quoted = cells.pop(position).split()
        cells = [
            cell.removeprefix("'") if str(index) in quoted else cell for index, cell in enumerate(cells, 1)
        ]
    return {
        name or f"column_{index}": cell if cell or name.lower() == source.text_column.lower() else None
        for index, (name, cell) in enumerate(zip(names, cells, strict=False), 1)
        if name or cell
    }


def is_header(cells: list[str], source: Source) -> bool:
    names = {cell.strip().lower() for cell in cells}
    known = ("tokens" in names and len(names) > 1) or jigsaw.text_column(names, source) is not None
    return source.text_column.lower() in names or known


class NoHeaderError(DataError):
    """No line near the top of a table names the column that is looked for."""


def no_header_error(path: AnyPath, source: Source, start: str) -> DataError:
    return NoHeaderError(
        f"{path} line 1: no header names a column {source.text_column!r}; the file starts {start[:80]!r}. "
        f"{NAME_THE_TEXT} If there is no header, give the column's number, counted from 1. "
        "For a token per line, give the format conll, and for a text per line, lines."
    )


def _find_header(lines: list[str], path: AnyPath, source: Source) -> tuple[int, str]:
    """Return the index of the first line that names the text column, and the separator it does so with."""
    # A header of one column fits every separator, so the file's name decides.
    preferred = "\t" if ".tsv" in path.name.lower() else ""
    candidates = []
    for index, line in enumerate(lines):
        for separator in preferred + _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator), [])
            if is_header(cells, source):
                is_title = sum(map(bool, cells)) == 1 < len(cells)
                candidates.append((is_title, index, separator))
    if candidates:
        # A title that is just the column's name is padded with empty cells. A real header wins over it.
        return min(candidates, key=lambda candidate: candidate[:2])[1:]
    if UNDECODED.search("".join(lines[:1])):
        raise DataError(f"{path}: {NOT_UTF8}")
    raise no_header_error(path, source, "".join(lines))


def to_cells(records: Iterable[Record], losses: Notes) -> Iterator[list[str]]:
    """Yield a header, then the cells of each record.

    Spans quote their text, which keeps them right if line ends are changed.
    """
    names = list(dict.fromkeys(name for record in records for name in record.to_dict()))
    yield names
    for record in records:
        row = record.to_dict()
        for span in row.get("spans", ()):
            span["text"] = record.text[span["start"] : span["end"]]
        for name in row:
            is_score = isinstance(row[name], float) and (name == "score" or name.endswith("_score"))
            if name not in ("spans", "offset") and not isinstance(row[name], str | None) and not is_score:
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
    has_formulas = any(is_formula(cell) for row in to_cells(records, Notes()) for cell in row)
    with draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if name.lower().endswith(".tsv") else ",")
        for number, row in enumerate(to_cells(records, losses)):
            quoted = " ".join(str(index) for index, cell in enumerate(row, 1) if is_formula(cell))
            if quoted:
                losses.add(
                    f"a cell that starts like a formula gets an apostrophe, listed in {_QUOTED_COLUMN}",
                    row[0],
                )
            cells = ["'" + cell if is_formula(cell) else cell for cell in row]
            if has_formulas:
                cells.append(quoted if number else _QUOTED_COLUMN)
            writer.writerow(cells)


def is_formula(cell: str) -> bool:
    """Return whether a spreadsheet would run the cell. A negative number is no formula."""
    is_number = re.fullmatch(r"-\d+(\.\d+)?(e[-+]\d+)?", cell)
    return cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number
