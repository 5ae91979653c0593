"""Reads text files, one document each."""

from collections.abc import Iterator
from typing import IO

from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row
from propray.paths import AnyPath
from propray.recipe.data import Source


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    with path.open("rb") as file:
        text, problem = decode(file)
    yield Row(path, None, None if problem else {source.text_column: text}, problem)


def decode(file: IO[bytes]) -> tuple[str, str | None]:
    """Return the text and None, or an empty string and the reason why there is no text.

    A byte-order mark and carriage returns stay, because offsets count them.
    """
    content = file.read(MAX_ROW_BYTES + 1)
    try:
        return ("", TOO_LARGE) if len(content) > MAX_ROW_BYTES else (content.decode(), None)
    except UnicodeDecodeError:
        return "", NOT_UTF8
