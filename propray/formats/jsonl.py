"""Reads and writes JSON Lines and JSON arrays, compressed or not."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import IO, Any

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row
from propray.paths import AnyPath
from propray.recipe.data import Source

_NO_OBJECT = 'not a JSON object. Write each row as {"text": "..."}.'
_MAX_ARRAY_BYTES = 500_000_000
_MULTILINE_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\[|\{[ \t\r]*\n)")
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    with opened(path) as file:
        if _MULTILINE_START.match(file.peek(4096)):  # type: ignore[attr-defined]
            yield from _read_array(path, file)
            return
        for number, line in enumerate(_lines(file), 1):
            if line is None:
                yield Row(path, number, problem=TOO_LARGE)
            elif line.removeprefix(b"\xef\xbb\xbf").strip():
                yield to_row(path, number, line)


def write_lines(rows: Iterable[Mapping[str, Any]], draft: Path, name: str) -> None:
    with _open_for_writing(draft, name) as file:
        file.writelines(dumped(row) + "\n" for row in rows)


def write_array(rows: Iterable[Mapping[str, Any]], draft: Path, name: str) -> None:
    with _open_for_writing(draft, name) as file:
        file.write("[")
        file.writelines((",\n" if number else "\n") + dumped(row) for number, row in enumerate(rows))
        file.write("\n]\n")


def _open_for_writing(draft: Path, name: str) -> IO[str]:
    """Open `draft` for writing text, with gzip if its final `name` ends in `.gz`."""
    opener: Any = gzip.open if name.lower().endswith(".gz") else open
    return opener(draft, "wt", encoding="utf-8")


def dumped(value: Any) -> str:
    """Return the value as JSON, with non-ASCII characters unescaped and unknown types as strings."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _read_array(path: AnyPath, file: IO[bytes]) -> Iterator[Row]:
    """Yield the rows of a JSON array, or of a sequence of objects that each take several lines."""
    data = file.read(_MAX_ARRAY_BYTES + 1)
    if len(data) > _MAX_ARRAY_BYTES:
        raise DataError(f"{path}: a JSON array is read whole, and the limit is 500 MB. Write JSON Lines.")
    text, decoder = data.decode("utf-8-sig").rstrip(), json.JSONDecoder()
    is_array = text.lstrip().startswith("[")
    closing = "]" if is_array else ""
    position, line, counted = text.index("[") + 1 if is_array else 0, 1, 0
    for item in count(1):
        position = _BETWEEN_ITEMS.match(text, position).end()  # type: ignore[union-attr]
        if len(text) - position == len(closing) and text.startswith(closing, position):
            return
        line, counted = line + text.count("\n", counted, position), position
        try:
            values, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            error_line, reason = getattr(error, "lineno", line), getattr(error, "msg", error)
            raise DataError(
                f"{path} line {error_line}: not valid JSON ({reason}). The file may be cut off."
            ) from None
        is_object = isinstance(values, dict)
        yield Row(path, line, values if is_object else None, None if is_object else _NO_OBJECT, item=item)


def _lines(file: IO[bytes]) -> Iterator[bytes | None]:
    """Yield each line, or None for one past the size limit, which is never held in memory whole."""
    while line := file.readline(MAX_ROW_BYTES + 1):
        too_large = len(line) > MAX_ROW_BYTES
        while too_large and line and not line.endswith(b"\n"):
            line = file.readline(MAX_ROW_BYTES)
        yield None if too_large else line


def to_row(path: AnyPath | str, number: int, line: bytes) -> Row:
    """Parse one line of JSON. A bad line gives a row with a `problem`."""
    try:
        values = json.loads(line.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        return Row(path, number, problem=NOT_UTF8)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        return Row(path, number, problem=f"not valid JSON ({reason}). Write one JSON object per line.")
    if not isinstance(values, dict):
        return Row(path, number, problem=_NO_OBJECT)
    return Row(path, number, values)
