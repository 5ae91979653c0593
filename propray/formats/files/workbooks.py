"""Reads and writes Excel workbooks. Every cell is read and written as text."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from propray.errors import DataError
from propray.formats.files.headers import (
    LINES_ABOVE_HEADER,
    Cells,
    are_titles,
    has_numbered_columns,
    is_header,
    names_and_rows,
    no_header_error,
)
from propray.formats.files.tables import row_values, to_cells
from propray.formats.notes import Notes
from propray.formats.rows import Row, find_column
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

_MAX_UNPACKED_BYTES = 1_000_000_000
_MAX_CELL_CHARACTERS = 32_767
_MAX_ROWS = 1_048_575
# XML cannot hold these, so Excel writes _x000D_ and the like.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    import openpyxl

    with path.open("rb") as file:
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MAX_UNPACKED_BYTES:
                raise DataError(f"{path} unpacks to more than the limit of 1 GB. Save it as CSV.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError, SyntaxError):
            raise DataError(
                f"{path} is not an xlsx workbook, or has a password. Save it again as xlsx."
            ) from None
        sheet, header = _find_header(book, path, source)
        rows = (Cells(*row) for row in islice(enumerate(_rows_as_text(sheet), 1), header or 0, None))
        if header is None:
            # A sheet leaves out the empty cells at the end of a row.
            width = max(map(len, islice(_rows_as_text(sheet), LINES_ABOVE_HEADER)))
            rows = (Cells(number, cells + [""] * (width - len(cells))) for number, cells, _ in rows)
        has_title = any(map(any, islice(_rows_as_text(sheet), header or 0)))
        names, data_rows = names_and_rows(path, rows, source, header is None, has_title)
        for number, cells, notes in data_rows:
            values = row_values(names + [""] * (len(cells) - len(names)), cells, source)
            if not values[find_column(values, source.text_column) or next(iter(values))]:
                notes += ("the text's cell is empty, or a formula that was never computed",)
            yield Row(path, number, values, notes=notes)


def _find_header(book: Any, path: AnyPath, source: Source) -> tuple[Any, int | None]:
    """Return the sheet to read and the index of its header, which is None if its columns are numbered."""
    if source.sheet and source.sheet not in book.sheetnames:
        raise DataError(f"{path} has no sheet {source.sheet!r}, only {', '.join(book.sheetnames)}.")
    header_by_sheet: dict[Any, int | None] = {}
    for sheet in [book[source.sheet]] if source.sheet else book.worksheets:
        rows = list(islice(_rows_as_text(sheet), LINES_ABOVE_HEADER))
        if any(map(any, rows)) and has_numbered_columns(rows, source):
            header_by_sheet[sheet] = None
        elif headers := [
            index
            for index, cells in enumerate(rows)
            if is_header(cells, source) and are_titles(rows[:index], cells)
        ]:
            header_by_sheet[sheet] = headers[0]
    if len(header_by_sheet) > 1:
        titles = ", ".join(sheet.title for sheet in header_by_sheet)
        raise DataError(
            f"{path}: the sheets {titles} all hold text. Name one with --sheet, or sheet in a recipe."
        )
    if not header_by_sheet:
        raise no_header_error(
            path, source, "\n".join(map(" ".join, islice(_rows_as_text(book.worksheets[0]), 3)))
        )
    return header_by_sheet.popitem()


def _rows_as_text(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    # Some programs state a size that is too small.
    sheet.reset_dimensions()
    try:
        for row in sheet.iter_rows(values_only=True):
            yield ["" if cell is None else unescape(str(cell)) for cell in row]
    except (SyntaxError, zipfile.BadZipFile) as error:
        raise OSError(f"in the sheet {sheet.title}: {error}") from None


def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("records")
    try:
        for number, texts in enumerate(to_cells(records, losses)):
            escaped = [_UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text) for text in texts]
            if number > _MAX_ROWS or max(map(len, escaped)) > _MAX_CELL_CHARACTERS:
                raise DataError(
                    f"{name} cannot hold the row {texts[0]!r}: a workbook has at most {_MAX_ROWS:,} "
                    f"rows, and a cell {_MAX_CELL_CHARACTERS:,} characters. Write CSV or JSON Lines."
                )
            cells = [WriteOnlyCell(sheet, text or None) for text in escaped]
            for cell in cells:
                cell.data_type = "s" if cell.value else "n"
            sheet.append(cells)
    finally:
        book.save(draft)
