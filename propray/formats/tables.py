"""CSV and TSV. Every cell is read as text, so `NA` and `null` stay words."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.rows import Row
from propray.paths import Place
from propray.recipe.schema import Source

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20


def read(path: Place, source: Source) -> Iterator[Row]:
    # The row limit is checked per row, so that one large cell does not end the file.
    csv.field_size_limit(2**31 - 1)
    with opened(path) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, _LINES_ABOVE_HEADER))
        skipped, separator = _find_header(head, path, source.text_column)
        reader = csv.reader(chain(head[skipped:], file), delimiter=separator, strict=True)
        number = skipped + 1
        try:
            names = [name.strip() for name in next(reader)]
            if twice := next((name for name in names if name and names.count(name) > 1), None):
                raise DataError(f"{path} line {number}: two columns are named {twice!r}. Rename one.")
            number = skipped + reader.line_num + 1
            for cells in reader:
                if any(cells[len(names) :]):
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
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            names = next(csv.reader([line], delimiter=separator), [])
            if text_column.lower() in (name.strip().lower() for name in names):
                return index, separator
    raise DataError(
        f"{path} line 1: no header names a column {text_column!r}; the file starts {''.join(lines)[:80]!r}. "
        "Name the text's column with --text-column, or text_column in a recipe."
    )
