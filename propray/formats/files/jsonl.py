"""Reads and writes JSON Lines and JSON arrays, compressed or not."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any, AnyStr

from propray.errors import DataError
from propray.formats.files.compression import opened, peek
from propray.formats.nested import with_values_at
from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row, find_column
from propray.paths import AnyPath
from propray.recipe.data import Source

_NO_OBJECT = 'not a JSON object. Write each row as {"text": "..."}.'
_MAX_ARRAY_BYTES = 500_000_000
_READ_WHOLE = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(\[|\{[ \t]*[\r\n]|\{\s*"classes": ?\[[^]]*\],\s*"annotations": ?\[\s*[\[n])'
)
"""The start of an array, of an object on several lines, or of the one long line of spaCy's NER Annotator."""
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    with opened(path, source.encoding) as file:
        yield from read_rows(path, file, source)


def read_rows(path: AnyPath, file: IO[bytes], source: Source) -> Iterator[Row]:
    """Yield the rows of an open file. If it is a single object around a list of rows, yield those."""
    rows = _read_array(path, file, source) if is_read_whole(file) else read_lines(path, file)
    first_rows = list(islice(rows, 2))
    if len(first_rows) == 1 and (items := _wrapped_items(first_rows[0].values or {}, source)):
        # An annotation tool writes null for a text that was skipped.
        numbered = ((number, item) for number, item in enumerate(items, 1) if item is not None)
        first_rows = [_item_row(path, first_rows[0].line, number, item, source) for number, item in numbered]
    yield from chain(first_rows, rows)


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


def is_read_whole(file: IO[bytes]) -> bool:
    return bool(_READ_WHOLE.match(peek(file)))


def read_lines(path: AnyPath | str, file: IO[bytes], first: int = 1) -> Iterator[Row]:
    for number, line in enumerate(bounded_lines(file, b"\n"), first):
        if line is None:
            yield Row(path, number, problem=TOO_LARGE)
        elif line.removeprefix(b"\xef\xbb\xbf").strip():
            yield to_row(path, number, line)


def _is_training_pair(item: Any) -> bool:
    """Return whether the item is spaCy's `[text, {"entities": [...]}]`."""
    return (
        isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], dict)
    )


def _wrapped_items(values: Mapping[str, Any], source: Source) -> list[Any] | None:
    """Return the one list of rows in an object that is no row itself, or None."""

    def is_row(item: Any) -> bool:
        return (isinstance(item, dict) and has_text(item) and "start" not in item) or _is_training_pair(item)

    def has_text(item: Mapping[str, Any]) -> bool:
        return bool(find_column(with_values_at(item, [source.text_column]), source.text_column))

    if has_text(values) or find_column(values, "tokens"):
        return None
    lists = [items for items in values.values() if isinstance(items, list) and any(map(is_row, items))]
    return lists[0] if len(lists) == 1 else None


def _item_row(path: AnyPath, line: int | None, number: int, item: Any, source: Source) -> Row:
    if _is_training_pair(item):
        annotations = {"probs" if key == "cats" else key: value for key, value in item[1].items()}
        item = {**annotations, source.text_column: item[0]}
    is_object = isinstance(item, dict)
    return Row(path, line, item if is_object else None, None if is_object else _NO_OBJECT, item=number)


def _read_array(path: AnyPath, file: IO[bytes], source: Source) -> Iterator[Row]:
    """Yield the rows of a JSON array, or of a sequence of items that may each take several lines."""
    data = file.read(_MAX_ARRAY_BYTES + 1)
    if len(data) > _MAX_ARRAY_BYTES:
        raise DataError(f"{path}: a JSON array is read whole, and the limit is 500 MB. Write JSON Lines.")
    text, decoder = data.decode("utf-8-sig").rstrip(), json.JSONDecoder()
    # A list that starts with a string is a training pair, and so a single row.
    is_array = re.match(r'\s*\[(?!\s*")', text) is not None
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
            is_cut = getattr(error, "pos", 0) >= len(text) - 5 or "Unterminated" in str(reason)
            remedy = "The file may be cut off" if is_cut else "Write one array, or one object per line"
            raise DataError(f"{path} line {error_line}: not valid JSON ({reason}). {remedy}.") from None
        yield _item_row(path, line, item, values, source)


def bounded_lines(file: IO[AnyStr], newline: AnyStr) -> Iterator[AnyStr | None]:
    """Yield each line, or None for one past the size limit, which is never held in memory whole."""
    while line := file.readline(MAX_ROW_BYTES + 1):
        too_large = len(line) > MAX_ROW_BYTES
        while too_large and line and not line.endswith(newline):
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
