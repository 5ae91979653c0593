"""Text files, one document each."""

from collections.abc import Iterator
from pathlib import Path

from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row
from propray.recipe.schema import Source


def read(path: Path, source: Source) -> Iterator[Row]:
    """A byte-order mark and carriage returns stay in the text, because offsets count them."""
    if path.stat().st_size > MAX_ROW_BYTES:
        yield Row(path, None, problem=TOO_LARGE)
        return
    try:
        yield Row(path, None, {source.text_column: path.read_bytes().decode()})
    except UnicodeDecodeError:
        yield Row(path, None, problem=NOT_UTF8)
