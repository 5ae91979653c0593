"""Reads and writes CSV and TSV. Every cell is read as text, so `NA` and `null` stay words."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.jsonl import dumped
from propray.formats.notes import Notes
from propray.formats.rows import NAME_THE_TEXT, NOT_UTF8, Row
from propray.formats.tools import jigsaw
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

_SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 20
_QUOTED_COLUMN = "propray_quoted"
_UNDECODED = re.compile("[\udc80-\udcff]")


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    # The row limit is checked per row, so that one large cell does not end the file.
    csv.field_size_limit(2**31 - 1)
    with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape", newline="") as file:
        head = list(islice(file, LINES_ABOVE_HEADER))
        skipped, separator = _find_header(head, path, source)
        # Spaces that follow every separator of the header belong to the separator.
        padded = head[skipped].count(f"{separator} ") == head[skipped].count(separator) > 0
        lines = chain(head[skipped:], file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
        number = skipped + 1
        try:
            names = column_names(next(reader), f"{path} line {number}")
            number = skipped + reader.line_num + 1
            for cells in reader:
                if separator == "\t" and _swallows_rows(cells, len(names)):
                    raise csv.Error("a quote that opens here takes in whole rows below it")
                if _UNDECODED.search("".join(cells)):
                    yield Row(path, number, problem=NOT_UTF8)
                elif any(cells[len(names) :]):
                    problem = (
                        f"{len(cells)} cells under {len(names)} names. Quote text that holds {separator!r}."
                    )
                    yield Row(path, number, problem=problem)
                elif any(cell.strip() for cell in cells):
                    yield Row(path, number, row_values(names, cells, source))
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f'{path} line {number}: {error}. Close the quote, and write a quote inside a cell as "".'
            ) from None


def _swallows_rows(cells: list[str], columns: int) -> bool:
    """Return whether a quoted cell has taken in whole rows of a TSV file.

    Many TSV files use no quoting, so that a quote is just text. Then every line has all its tabs.
    """
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and columns > 1 and all(line.count("\t") == columns - 1 for line in lines)


def column_names(cells: list[str], place: str) -> list[str]:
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
        f"{NAME_THE_TEXT} For a token per line, give the format conll."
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
    if _UNDECODED.search("".join(lines[:1])):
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
            if name not in ("spans", "offset") and not isinstance(row[name], str | None):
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
    return cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
