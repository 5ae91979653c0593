"""Reads the files that describe a teacher: class names, and terms with their labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from propray.errors import DataError
from propray.formats import discovery, tables, texts, workbooks
from propray.formats.headers import NoHeaderError
from propray.formats.labels import label_key
from propray.formats.rows import Row, find_column
from propray.paths import AnyPath
from propray.recipe.data import Source

_NAME_COLUMNS = ("label", "class", "name")
_TRUTH = {"true": True, "yes": True, "1": True, "x": True, "false": False, "no": False, "0": False, "": False}


class Term(NamedTuple):
    text: str
    label: str
    is_regex: bool = False
    line: int = 0


def read_classes(path: AnyPath) -> dict[str, str]:
    """Return the description of each class, which is empty if it has none."""
    if discovery.format_of(path.name) in ("csv", "xlsx"):
        remedy = "Call the columns label and description, or list the names in a .txt file"
        found = [
            (row.place, _cell(row, *_NAME_COLUMNS), _cell(row, "description"))
            for row in _table_rows(path, _NAME_COLUMNS, remedy)
        ]
    else:
        found = [
            (f"{path} line {number}", line.strip(), "")
            for number, line in enumerate(_text_of(path).splitlines(), 1)
            if line.strip()
        ]
    classes: dict[str, str] = {}
    seen = set()
    for place, name, description in found:
        if not name or "\t" in name:
            raise DataError(
                f"{place}: {name!r} is not a class name. Write one name on each line, "
                "or a .csv or .tsv table with the columns label and description."
            )
        name = " ".join(name.split())
        if label_key(name) in seen:
            raise DataError(f"{place}: the class {name!r} is listed twice. Remove one.")
        seen.add(label_key(name))
        classes[name] = description
    if not classes:
        raise DataError(f"{path} holds no class names.")
    return classes


def read_terms(path: AnyPath) -> list[Term]:
    """Return the terms in their order. Labels that look alike get the first spelling."""
    terms, spellings = [], dict[str, str]()
    for row in _table_rows(path, ["term"], "Start the table with the line term,label"):
        text, label, regex = _cell(row, "term"), _cell(row, "label"), _cell(row, "regex")
        if not (text and label):
            raise DataError(f"{row.place}: the column {'label' if text else 'term'} is empty or missing.")
        if regex.lower() not in _TRUTH:
            raise DataError(f"{row.place}: the column regex holds {regex!r}. Write true or false.")
        label = spellings.setdefault(label_key(label), label)
        terms.append(Term(text, label, _TRUTH[regex.lower()], row.line or 0))
    if not terms:
        raise DataError(f"{path} holds no terms.")
    return terms


def _text_of(path: AnyPath) -> str:
    _check_exists(path)
    with path.open("rb") as file:
        text, problem = texts.decode(file)
    if problem:
        raise DataError(f"{path}: {problem}")
    return text.removeprefix("\ufeff")


def _table_rows(path: AnyPath, columns: Sequence[str], remedy: str) -> Iterator[Row]:
    """Yield the rows under the first header that names one of the columns."""
    _check_exists(path)
    read = workbooks.read if discovery.format_of(path.name) == "xlsx" else tables.read
    for column in columns:
        with suppress(NoHeaderError):
            rows = read(path, Source(path=[str(path)], text_column=column))
            first = next(rows, None)
            break
    else:
        raise DataError(f"{path}: no header names a column {columns[0]}. {remedy}.")
    for row in chain([first] if first else [], rows):
        if row.values is None:
            raise DataError(f"{row.place}: {row.problem}")
        yield row


def _cell(row: Row, *columns: str) -> str:
    """Return the row's value in the first of these columns that it has."""
    values: Mapping[str, str | None] = row.values or {}
    for column in columns:
        if (name := find_column(values, column)) is not None:
            return (values[name] or "").strip()
    return ""


def _check_exists(path: AnyPath) -> None:
    if not path.is_file():
        raise DataError(f"There is no file {path}. Correct the path under method.teacher.")
