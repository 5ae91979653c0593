"""Reads plain text: a document per file, or a text per line."""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO

from propray.formats.files import jsonl
from propray.formats.files.causes import other_kind
from propray.formats.files.compression import HEAD_BYTES, as_utf8, opened, peek, uncompressed_name
from propray.formats.files.dumps import DUMP_NAME, WARC, WIKIEXTRACTOR, read_wet, read_wikiextractor
from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, UNDECODED, Row, find_column, option_hint
from propray.paths import AnyPath
from propray.recipe.data import Source

_FASTTEXT_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S+)\s*")
_FIRST_OF_JSON_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\{.*+)\s*+(?:\{|\Z)")
_TOO_LARGE_FILE = (
    f"the file is one document, and larger than the limit of {MAX_ROW_BYTES // 10**6} MB. "
    f"If it holds a text per line, {option_hint('format', 'lines')}."
)


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    """Yield the file as one row, or a row for each document if it is a known container of many.

    If the user names the format `text`, only a file that is named like a dump can be a container.
    """
    with opened(path, source.encoding) as file:
        start = file.read(MAX_ROW_BYTES + 1)
    is_document = source.format == "text" and not DUMP_NAME.fullmatch(uncompressed_name(path.name))
    if not is_document and (reader := container_reader(start, source)):
        with opened(path, source.encoding) as file:
            yield from reader(path, file, source)
    elif cause := other_kind(start, "text"):
        yield Row(path, None, problem=cause)
    else:
        text, problem = decode(io.BytesIO(start))
        problem = _TOO_LARGE_FILE if problem == TOO_LARGE else problem
        yield Row(path, None, None if problem else {source.text_column: text}, problem)


def read_document(path: AnyPath, source: Source) -> Row:
    """Return the file as one row, whatever it holds, for annotations that lie in another file."""
    with path.open("rb") as file:
        text, problem = decode(as_utf8(file, source.encoding))
    return Row(path, None, None if problem else {source.text_column: text}, problem)


def read_lines(path: AnyPath, source: Source) -> Iterator[Row]:
    """Yield a row for each line that is not blank."""
    with opened(path, source.encoding) as file:
        yield from _line_rows(path, file, source)


def container_reader(
    start: bytes, source: Source
) -> Callable[[AnyPath, IO[bytes], Source], Iterator[Row]] | None:
    """Return the reader for a text file of many documents, or None. `start` holds its whole first line."""
    if match := _FIRST_OF_JSON_LINES.match(start):
        first_row = jsonl.to_row("", 1, match[1]).values or {}
        return jsonl.read_rows if find_column(first_row, source.text_column) else None
    readers = ((WARC, read_wet), (WIKIEXTRACTOR, read_wikiextractor))
    reader = next((reader for pattern, reader in readers if pattern.match(start)), None)
    return reader or (_line_rows if _is_fasttext(start[:HEAD_BYTES]) else None)


def decode(file: IO[bytes]) -> tuple[str, str | None]:
    """Return the text and None, or an empty string and the reason why there is no text.

    A byte-order mark and carriage returns stay, because offsets count them.
    """
    content = file.read(MAX_ROW_BYTES + 1)
    try:
        return ("", TOO_LARGE) if len(content) > MAX_ROW_BYTES else (content.decode(), None)
    except UnicodeDecodeError:
        return "", NOT_UTF8


def _is_fasttext(start: bytes) -> bool:
    if b"__label__" not in start:
        return False
    lines = [line.split() for line in start.decode("utf-8-sig", "replace").splitlines() if line.strip()]
    labelled = sum(words[0].startswith("__label__") or words[-1].startswith("__label__") for words in lines)
    return 2 * labelled >= len(lines)


def _line_rows(path: AnyPath, file: IO[bytes], source: Source) -> Iterator[Row]:
    start = peek(file)
    has_labels = _is_fasttext(start)
    # A stray carriage return stays in its line, so that line numbers agree with other tools'.
    newline = "\r" if b"\r" in start[:-1] and b"\n" not in start else "\n"
    lines = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline=newline)
    for number, line in enumerate(jsonl.bounded_lines(lines, newline), 1):
        if line is None:
            yield Row(path, number, problem=TOO_LARGE)
        # The lines of a UTF-16 file decode without an error, with a NUL between their letters.
        elif UNDECODED.search(line) or line.startswith("\0"):
            yield Row(path, number, problem=NOT_UTF8)
        elif has_labels and (labels := _FASTTEXT_LABEL.findall(line)):
            text = _FASTTEXT_LABEL.sub("", line).strip()
            yield Row(path, number, {source.text_column: text, "labels": labels})
        elif line.strip():
            yield Row(path, number, {source.text_column: line.rstrip("\r\n")})
