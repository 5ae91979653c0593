"""Splits the lines of a CoNLL file or a token table into cells, and groups them into sentences."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from propray.errors import DataError
from propray.formats.annotations.token_tags import TAG
from propray.paths import AnyPath

DOCUMENT = re.compile(r"-DOCSTART-|# ?newdoc|#begin document", re.IGNORECASE)
PLAIN_TAG = re.compile(r"O|[BIESLUM]-\S.*")
"""The tags that no ordinary word looks like."""
TOKEN_NAMES = ("token", "word", "form", "tokens", "words", "text")
"""The names that a header gives to the column of tokens."""
_COMMENT = re.compile(r"# +[^\s=]+ *=|#end document")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_LINES_ABOVE_HEADER = 20


class Line(NamedTuple):
    number: int
    cells: list[str]
    document: int
    """The line number at which this token's document starts."""


def split_sentences(path: AnyPath, texts: Sequence[str]) -> tuple[list[str], list[list[Line]]]:
    """Return the header's names in lower case, if there is one, and the lines of each sentence.

    All the lines have the same number of cells.
    """
    cells_of = cells_by_line(texts, ".tsv" in path.name.lower())
    header_index = _find_header(texts, cells_of)
    header = [] if header_index is None else cells_of[header_index]
    start = 0 if header_index is None else header_index + 1
    body = [
        cells for text, cells in zip(texts[start:], cells_of[start:], strict=True) if is_plain(text, cells)
    ]
    width = _commonest(map(len, reversed(body or list(filter(None, cells_of[start:])))))
    last_cells = {cells[-1] for cells in body}
    sentences: list[list[Line]] = [[]]
    document = 0
    for number, (text, cells) in enumerate(zip(texts[start:], cells_of[start:], strict=True), start + 1):
        if DOCUMENT.match(text.lstrip(' \t"')):
            document, cells = number, []
        if not cells or cells == header:
            sentences.append([])
            continue
        if cells[0].startswith("#"):
            is_token = len(cells) == width and (
                cells[0] != "#" or cells[-1] in last_cells or any(map(PLAIN_TAG.fullmatch, cells[1:]))
            )
            if _COMMENT.match(text) or not (is_token or (sentences[-1] and not text.startswith("# "))):
                continue
        if len(cells) == width - 1 and PLAIN_TAG.fullmatch(cells[-1]) and (width == 2 or text[0].isspace()):
            cells = ["", *cells]
        if len(cells) != width:
            raise DataError(
                f"{path} line {number}: {text.strip()[:60]!r} has {len(cells)} columns, and most lines "
                f"{width}. Remove a title, or give each token all its columns, with tabs between them."
            )
        sentences[-1].append(Line(number, cells, document))
    names = [name.lower() for name in header] if len(header) == width else []
    return names, _by_sentence_column(names, list(filter(None, sentences)))


def _commonest(values: Iterable[int]) -> int:
    return next((value for value, _ in Counter(values).most_common(1)), 0)


def is_plain(text: str, cells: Sequence[str]) -> bool:
    """Return whether the line is certainly no blank line, comment or document marker."""
    return bool(cells) and not text.lstrip(' \t"').startswith(("#", "-DOCSTART-"))


def cells_by_line(texts: Sequence[str], is_table: bool) -> list[list[str]]:
    """Return the cells of each line, which are none for a blank line."""
    plain = [text for text in texts if text.strip(" \t;,|") and is_plain(text, [text])]
    separator = _find_separator(plain)
    if separator in ",;|":
        # The lines that pad a spreadsheet's blank rows hold only separators.
        splits = _commonest(len(_csv_cells(text, separator)) - 1 for text in plain)
        rows = [_csv_cells(text, separator, splits) if text.strip(separator) else [] for text in texts]
    else:
        # Tabs that come in the same number on every line may enclose empty cells. Others only align columns.
        has_empty_cells = separator == "\t" and len({text.count("\t") for text in plain[1:]}) == 1
        rows = [
            text.split("\t")
            if has_empty_cells and "\t" in text
            else re.split("\t+" if "\t" in text.strip(" \t") else " +", text.strip(" \t"))
            for text in texts
        ]
        rows = [_unquoted(cells, is_table) for cells in rows]
    rows = [[cell.strip(" ") for cell in cells] if "".join(cells).strip() else [] for cells in rows]
    used = {
        index
        for text, cells in zip(texts, rows, strict=True)
        if not plain or is_plain(text, cells)
        for index, cell in enumerate(cells)
        if cell
    }
    return [[cell for index, cell in enumerate(cells) if cell or index in used] for cells in rows]


def _find_separator(lines: Sequence[str]) -> str:
    """Return what separates the columns: a tab, a space, or the mark that a spreadsheet saved them with."""
    lines = lines[-1000:]
    if 2 * sum("\t" in line.strip(" ") for line in lines) > len(lines):
        return "\t"
    for mark in ";,|":
        fitting = (
            mark in line and (" " not in line.strip() or TAG.fullmatch(line.rpartition(mark)[2].strip(' "')))
            for line in lines
        )
        if 2 * sum(map(bool, fitting)) > len(lines):
            return mark
    return " "


def _csv_cells(text: str, separator: str, splits: int | None = None) -> list[str]:
    """Split a line as CSV. If that does not give `splits` + 1 cells, its first cell is taken as unquoted."""
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return cells if splits in (None, len(cells) - 1) else text.rsplit(separator, splits or 0)


def _unquoted(cells: list[str], is_table: bool) -> list[str]:
    """Undo the quotes that a spreadsheet needed, or that stand around every cell. Others are text."""
    all_quoted = len(cells) > 1 and all(map(_QUOTED.fullmatch, cells))
    return [
        cell[1:-1].replace('""', '"')
        if all_quoted or (is_table and _QUOTED.fullmatch(cell) and re.search('[";,]', cell[1:-1]))
        else cell
        for cell in cells
    ]


def _find_header(texts: Sequence[str], cells_of: Sequence[list[str]]) -> int | None:
    """Return the index of the line that names the columns, which comes before the first tag."""
    header, other_widths = None, set()
    lines = ((index, cells) for index, cells in enumerate(cells_of) if is_plain(texts[index], cells))
    for index, cells in islice(lines, _LINES_ABOVE_HEADER):
        width = sum(map(bool, cells))
        if any(map(PLAIN_TAG.fullmatch, cells)) or any(map(TAG.fullmatch, cells[1:])):
            break
        # Below a line of its own width, a word such as `text` is a token.
        if width > 1 and width not in other_widths and any(cell.lower() in TOKEN_NAMES for cell in cells):
            header = index
        else:
            other_widths.add(width)
    return header


def _by_sentence_column(names: Sequence[str], sentences: list[list[Line]]) -> list[list[Line]]:
    """Regroup a table that names each token's sentence, on every line or only on the sentence's first."""
    lines = [line for sentence in sentences for line in sentence]
    named = next((index for index, name in enumerate(names) if re.match(r"sent(ence)?(\b|_|id)", name)), None)
    if not lines or len(lines[0].cells) < 3 or (named is None and len(sentences) > 1):
        return sentences
    column = named or 0
    filled, name = [], ""
    for line in lines:
        name = line.cells[column] or name
        filled.append(name)
    pairs = groupby(zip(filled, lines, strict=True), lambda pair: (pair[0], pair[1].document))
    runs = [[line for _, line in run] for _, run in pairs]
    if named is None and 2 * len(runs) > len(lines):
        return sentences
    for name, line in zip(filled, lines, strict=True):
        line.cells[column] = name
    return runs if len(runs) > 1 else sentences
