"""Reads the files that describe a teacher: class names, terms with their labels, and rubrics."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from propray import progress
from propray.errors import DataError, first_few
from propray.formats.annotations.labels import label_key
from propray.formats.files import discovery, tables, texts, workbooks
from propray.formats.files.compression import head
from propray.formats.files.headers import NoHeaderError
from propray.formats.rows import Row, find_column
from propray.paths import AnyPath
from propray.recipe.data import Source

_NAME_COLUMNS = ("label", "class", "name")
_TRUTH = {"true": True, "yes": True, "1": True, "x": True, "false": False, "no": False, "0": False, "": False}
_CLASS_FORMS = (
    "Write one name on each line, a JSON list of names, or a .csv, .tsv or .xlsx table with the columns "
    "label and description."
)
_JSON_START = re.compile(rb"""(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*(?:["'{\[]|\]|\Z))""")
_NOT_A_NAME = re.compile(r"""\t|^(?:[-*\u2022]\s|\d+[,;|]\s*\D|["'].*["'],$|```|---)""")
"""A line of a table, of a list with bullets, or of source code."""
_HEADER = re.compile(
    r"labels?|classes:|labels:|(.+[,;|] ?)?(label|class|name)[,;|] ?(desc|description)"
    r"|id[,;|] ?(label|class|name)",
    re.IGNORECASE,
)
_CODE = re.compile(r"(label|class|c)?[ _-]?\d+", re.IGNORECASE)
_ID_COLUMNS = ("", "id", "index")


class _Class(NamedTuple):
    place: str
    name: str
    description: str = ""


class Term(NamedTuple):
    text: str
    label: str
    is_regex: bool = False
    line: int = 0


def read_classes(path: AnyPath) -> dict[str, str]:
    """Return the description of each class, which is empty if it has none."""
    _check_exists(path)
    if _holds_json(path):
        found = _classes_in_json(path)
    elif discovery.format_of(path.name) in ("csv", "xlsx"):
        found = _classes_in_table(path)
    else:
        found = _classes_in_lines(path)
    classes: dict[str, str] = {}
    seen = set()
    for place, name, description in found:
        if not name or "\t" in name:
            raise DataError(f"{place}: {name!r} is not a class name. {_CLASS_FORMS}")
        name = " ".join(name.split())
        if label_key(name) in seen:
            raise DataError(f"{place}: the class {name!r} is listed twice. Remove one.")
        seen.add(label_key(name))
        classes[name] = description
    if not classes:
        raise DataError(f"{path} holds no class names.")
    return classes


def _classes_in_json(path: AnyPath) -> list[_Class]:
    try:
        names = json.loads(_text_of(path))
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} looks like JSON, but is not one JSON list ({error}). {_CLASS_FORMS}"
        ) from None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DataError(f"{path} holds JSON that is not a list of names in quotes. {_CLASS_FORMS}")
    # JSON can hold half of a character, which no label may.
    if any(name != name.encode(errors="replace").decode() for name in names):
        raise DataError(f"{path} holds a lone surrogate, half of a character. Remove it.")
    return [_Class(f"{path} item {number}", name.strip()) for number, name in enumerate(names, 1)]


def _classes_in_table(path: AnyPath) -> list[_Class]:
    """Read the names and descriptions, and say which other columns there are."""
    remedy = "Call the columns label and description, or list the names in a .txt file"
    rows = list(_table_rows(path, _NAME_COLUMNS, remedy))
    found = [_Class(row.place, _cell(row, *_NAME_COLUMNS), _cell(row, "description")) for row in rows]
    filled = {name.lower(): name for row in rows for name in row.values or () if _cell(row, name)}
    read = [next((name for name in _NAME_COLUMNS if name in filled), ""), "description", *_ID_COLUMNS]
    if unread := [name for folded, name in filled.items() if folded not in read]:
        problem = f"{path}: only the columns {read[0]} and description are read, and not {first_few(unread)}."
        remedy = "If one says what the classes mean, rename it to description."
        if all(_CODE.fullmatch(one.name) and not one.description for one in found):
            raise DataError(f"{problem} That leaves codes such as {found[0].name!r}. {remedy}")
        progress.warn(problem if "description" in filled else f"{problem} {remedy}")
    return found


def _classes_in_lines(path: AnyPath) -> list[_Class]:
    lines = enumerate(_text_of(path).splitlines(), 1)
    found = [_Class(f"{path} line {number}", line.strip()) for number, line in lines if line.strip()]
    if found and _HEADER.fullmatch(found[0].name):
        raise DataError(
            f"{found[0].place}: {found[0].name!r} looks like a header. Remove it, or name a table .csv. "
            "If it is a class, move it down."
        )
    for place, line, _ in found:
        if _NOT_A_NAME.search(line):
            raise DataError(f"{place}: {line!r} is not a class name. {_CLASS_FORMS}")
    return found


def read_terms(path: AnyPath) -> list[Term]:
    """Return the terms in their order. Labels that look alike get the first spelling."""
    _check_exists(path)
    if _holds_json(path):
        raise DataError(
            f"{path} holds JSON, and terms are read from a .csv, .tsv or .xlsx table. Save them as a CSV "
            "file with the header term,label and one term on each line, such as aspirin,drug."
        )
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


def read_rubric(path: AnyPath) -> str:
    """Return the text of a rubric. Its line ends are made alike, since stored answers go by the prompt."""
    _check_exists(path)
    if not (rubric := "\n".join(_text_of(path).splitlines()).strip()):
        raise DataError(f"{path} is empty. Write in it what each score means.")
    return rubric


def _holds_json(path: AnyPath) -> bool:
    return discovery.format_of(path.name) == "jsonl" or bool(_JSON_START.match(head(path)))


def _text_of(path: AnyPath) -> str:
    with path.open("rb") as file:
        text, problem = texts.decode(file)
    if problem:
        raise DataError(f"{path}: {problem}")
    return text.removeprefix("\ufeff")


def _table_rows(path: AnyPath, columns: Sequence[str], remedy: str) -> Iterator[Row]:
    """Yield the rows under the first header that names one of the columns."""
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
