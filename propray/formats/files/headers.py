"""Finds a table's header, or numbers its columns if it has none, and tells the rows of data from the rest."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from propray.errors import DataError
from propray.formats.rows import NAME_THE_TEXT, NOT_UTF8, UNDECODED
from propray.formats.shared_tasks import jigsaw
from propray.paths import AnyPath
from propray.recipe.data import Source

LINES_ABOVE_HEADER = 20
_HEADER_WORDS = {"text", "label", "labels", "sentence"}
_SEPARATORS = ",;\t|"
_MAX_WORDS_OF_A_NAME = 3
TITLE_NOTE = "the lines above this row are taken for a title or a header, and are not read"


class Cells(NamedTuple):
    """One row of a table, with the number of the line that it starts on."""

    number: int
    cells: list[str]
    notes: tuple[str, ...] = ()


def has_numbered_columns(rows: Sequence[list[str]], source: Source) -> bool:
    """Return whether the text's column is given by its number, judging by a table's first rows.

    A number may also be a name in a header. Either that counts from 0, as pandas writes it, with or without
    an empty name for the index, or no numbers stand below it.
    """
    if not source.text_column.isdecimal():
        return False
    first, *others = [[cell.strip() for cell in cells] for cells in rows if any(cells)] or [[]]
    numbers = [str(number) for number in range(len(first))]
    if first and first in (numbers, ["", *numbers[:-1]]):
        return False
    if source.text_column not in first or not others:
        return True
    index = first.index(source.text_column)
    return any(cell.isdecimal() for cells in others for cell in cells[index : index + 1])


def names_and_rows(
    path: AnyPath, rows: Iterator[Cells], source: Source, is_numbered: bool, has_title: bool
) -> tuple[list[str], Iterator[Cells]]:
    """Return the names of the columns, and the rows that hold data.

    `rows` starts at the header, which `has_title` if lines above it were skipped. In a table without a
    header, the columns that `source` names get their numbers.
    """
    rows = (row for row in rows if any(cell.strip() for cell in row.cells))
    if not is_numbered:
        number, header, _ = next(rows)
        if has_title:
            rows = chain([row._replace(notes=(*row.notes, TITLE_NOTE)) for row in islice(rows, 1)], rows)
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
    for _, cells, _ in head[:-1]:
        is_title = len(cells) < width or (sum(map(bool, cells)) == 1 and not cells[text_number - 1])
        if not is_title and (header or not _names_columns(cells, head, text_number - 1)):
            break
        header, start = header if is_title else cells, start + 1
    if start:
        head[start] = head[start]._replace(notes=(*head[start].notes, TITLE_NOTE))
    return names, _without_header(chain(head[start:], rows), header)


def _names_columns(cells: list[str], rows: Sequence[Cells], text_index: int) -> bool:
    """Return whether a row of a table with numbered columns is a header all the same.

    A word such as `text` is no name if the row's text is a sentence, or if other rows have it as a value.
    """
    names = list(map(_folded, cells))
    others = [other for row in rows if (other := list(map(_folded, row.cells))) != names]
    return len(names[text_index].split()) <= _MAX_WORDS_OF_A_NAME and any(
        name in _HEADER_WORDS and all(other[index : index + 1] != [name] for other in others)
        for index, name in enumerate(names)
    )


def _without_header(rows: Iterable[Cells], header: list[str]) -> Iterator[Cells]:
    """Leave out the copies of the header that remain where files were joined."""
    names = list(filter(None, map(_folded, header)))
    # Comparing lengths first spares nearly every row the rest. In a single column, its name may be a text.
    longest = 2 * sum(map(len, header)) + 10 if len(names) > 1 else 0
    notes: tuple[str, ...] = ()
    for row in rows:
        if sum(map(len, row.cells)) < longest and list(filter(None, map(_folded, row.cells))) == names:
            notes = ("the header comes again above this row, and is not read as a row",)
        else:
            yield row._replace(notes=row.notes + notes) if notes else row
            notes = ()


def _folded(cell: str) -> str:
    return cell.strip('\ufeff" ').lower()


def _usual_width(rows: Sequence[list[str]]) -> int:
    widths = Counter(len(cells) for cells in rows if any(cells))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def separator_without_header(lines: list[str], source: Source) -> str | None:
    """Return the separator of a table whose columns are named by number, or None for any other table."""
    if not source.text_column.isdecimal():
        return None
    # In a single column, the tab is the separator that splits nothing.
    best, best_count = "\t", 0
    for separator in "\t;|,":
        quote = None if separator == "\t" and source.quote == '"' else source.quote
        rows = [cells for cells in csv.reader(lines, delimiter=separator, quotechar=quote) if any(cells)]
        width = _usual_width(rows)
        count = sum(len(cells) == width for cells in rows)
        if width >= max(2, int(source.text_column)) and count > best_count and 2 * count >= len(rows):
            best, best_count = separator, count
    rows = list(csv.reader(lines, delimiter=best, quotechar=source.quote))
    return best if has_numbered_columns(rows, source) else None


def is_single_quoted(lines: list[str]) -> bool:
    """Return whether a table's first rows have one width only if `'` is taken to quote their cells."""

    def has_one_width(separator: str, quote: str) -> bool:
        reader = csv.reader(lines, delimiter=separator, quotechar=quote, strict=True)
        widths: set[int] = set()
        try:
            widths.update(len(cells) for cells in reader if cells)
        except csv.Error:
            # The last of these lines may end inside a cell.
            if reader.line_num < LINES_ABOVE_HEADER:
                return False
        return len(widths) == 1 and widths != {1}

    start = "".join(lines)
    return any(
        re.search(f"(?m)(^|[{separator}])'", start)
        and has_one_width(separator, "'")
        and not has_one_width(separator, '"')
        for separator in ",;|"
    )


def _column_names(cells: list[str], place: str) -> list[str]:
    """Return the header's names without surrounding spaces, and refuse a name that comes twice."""
    names = [name.strip() for name in cells]
    if duplicate := next((name for name in names if name and names.count(name) > 1), None):
        raise DataError(f"{place}: two columns are named {duplicate!r}. Rename one.")
    return names


def is_header(cells: list[str], source: Source) -> bool:
    names = {cell.strip().lower() for cell in cells}
    known = ("tokens" in names and len(names) > 1) or jigsaw.text_column(names, source) is not None
    column = source.text_column.lower()
    return column in names or ("." in column and column.partition(".")[0] in names) or known


def are_titles(above: Sequence[list[str]], header: list[str]) -> bool:
    """Return whether the rows above a header are titles, and so not a table of which it is only a row.

    A title ends before the header does, has one cell of several, is a comment, or is a sentence that only its
    commas have cut into cells. Above a single column it is one line of several words, or is set off by a gap.
    """
    rows = [cells for cells in above if _filled_width(cells)]
    rows = [cells for cells in rows if not cells[0].startswith("# ")]
    width, is_padded = _filled_width(header), any(cell.startswith(" ") for cell in header[1:])

    def is_one_text(cells: list[str]) -> bool:
        return all(not cell or (cell.startswith(" ") and not is_padded) for cell in cells[1:])

    if width == 1 and rows:
        is_set_off = not _filled_width(above[-1]) or (len(rows) == 1 and " " in "".join(rows[0]).strip())
        return is_set_off and all(map(is_one_text, rows))
    return all(
        _filled_width(cells) < width or is_one_text(cells) or sum(map(bool, cells)) == 1 < width - 1
        for cells in rows
    )


def _filled_width(cells: list[str]) -> int:
    """Return the number of cells up to the last one that is not empty."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


class NoHeaderError(DataError):
    """No line near the top of a table names the column that is looked for."""


def no_header_error(path: AnyPath, source: Source, start: str) -> DataError:
    return NoHeaderError(
        f"{path} line 1: no header names a column {source.text_column!r}; the file starts {start[:80]!r}. "
        f"{NAME_THE_TEXT} If there is no header, give the column's number, counted from 1. "
        "For a token per line, give the format conll, and for a text per line, lines."
    )


def find_header(lines: list[str], path: AnyPath, source: Source) -> tuple[int, str]:
    """Return the index of the line that names the text column below any titles, and its separator."""
    # A header of one column fits every separator, so the file's name decides.
    preferred = "\t" if ".tsv" in path.name.lower() else ""
    candidates = []
    for index, line in enumerate(lines):
        for separator in preferred + _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, quotechar=source.quote), [])
            if is_header(cells, source) and _is_below_titles(lines[:index], line, separator):
                is_title = sum(map(bool, cells)) == 1 < len(cells)
                candidates.append((is_title, index, separator))
    if candidates:
        # A title that is just the column's name is padded with empty cells. A real header wins over it.
        return min(candidates, key=lambda candidate: candidate[:2])[1:]
    if UNDECODED.search("".join(lines[:1])):
        raise DataError(f"{path}: {NOT_UTF8}")
    raise no_header_error(path, source, "".join(lines))


def _is_below_titles(above: list[str], line: str, separator: str) -> bool:
    *rows, header = (next(csv.reader([text], delimiter=separator), []) for text in (*above, line))
    # Under the wrong separator, every row of a table looks like a title.
    for other in _SEPARATORS.replace(separator, ""):
        is_cut = re.compile(rf"{re.escape(other)}[^\s{_SEPARATORS}]").search
        if any(map(is_cut, above)) and (other in line or len(header) == 1):
            return False
    return are_titles(rows, header)
