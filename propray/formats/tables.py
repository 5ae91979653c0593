"""CSV and TSV. Every cell is read as text, so `NA` and `null` stay words."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.rows import NOT_UTF8, Row
from propray.paths import Place
from propray.recipe.schema import Source

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_UNDECODED = re.compile("[\udc80-\udcff]")


def read(path: Place, source: Source) -> Iterator[Row]:
    # The row limit is checked per row, so that one large cell does not end the file.
    csv.field_size_limit(2**31 - 1)
    with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape", newline="") as file:
        head = list(islice(file, _LINES_ABOVE_HEADER))
        skipped, separator = _find_header(head, path, source.text_column)
        # Spaces that follow every separator of the header belong to the separator.
        padded = head[skipped].count(f"{separator} ") == head[skipped].count(separator) > 0
        lines = chain(head[skipped:], file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
        number = skipped + 1
        try:
            names = [name.strip() for name in next(reader)]
            if twice := next((name for name in names if name and names.count(name) > 1), None):
                raise DataError(f"{path} line {number}: two columns are named {twice!r}. Rename one.")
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
                    yield Row(path, number, _values(names, cells, source.text_column))
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f'{path} line {number}: {error}. Close the quote, and write a quote inside a cell as "".'
            ) from None


def _swallows_rows(cells: list[str], columns: int) -> bool:
    """Many TSV files use no quoting, so that a quote is just text. Then every line has all its tabs."""
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and columns > 1 and all(line.count("\t") == columns - 1 for line in lines)


def _values(names: list[str], cells: list[str], text_column: str) -> dict[str, str | None]:
    """An empty cell is null, except for the text. An empty cell under no name is no column."""
    cells = cells + [""] * (len(names) - len(cells))
    return {
        name or f"column_{index}": cell if cell or name.lower() == text_column.lower() else None
        for index, (name, cell) in enumerate(zip(names, cells, strict=False), 1)
        if name or cell
    }


def _find_header(lines: list[str], path: Place, text_column: str) -> tuple[int, str]:
    """The first line that names the text column, and the separator under which it does."""
    # A header of one column fits every separator, so the file's name decides.
    first = "\t" if ".tsv" in path.name.lower() else ""
    for index, line in enumerate(lines):
        for separator in first + _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator), [])
            if text_column.lower() in (name.strip().lower() for name in names):
                return index, separator
    if _UNDECODED.search("".join(lines[:1])):
        raise DataError(f"{path}: {NOT_UTF8}")
    raise DataError(
        f"{path} line 1: no header names a column {text_column!r}; the file starts {''.join(lines)[:80]!r}. "
        "Name the text's column with --text-column, or text_column in a recipe."
    )
