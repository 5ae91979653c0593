"""JSON Lines, plain or compressed."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from propray.errors import DataError
from propray.formats.compression import opened
from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row
from propray.paths import Place
from propray.recipe.schema import Source
from propray.records import Record


def read(path: Place, source: Source) -> Iterator[Row]:
    with opened(path) as file:
        for number, line in enumerate(_lines(file), 1):
            if line is None:
                yield Row(path, number, problem=TOO_LARGE)
            elif number == 1 and line.lstrip(b"\xef\xbb\xbf ").startswith(b"["):
                raise DataError(f"{path} line 1: this is a JSON array. Write one JSON object per line.")
            elif line.strip():
                yield _row(path, number, line)


def write(records: Iterable[Record], draft: Path, name: str) -> None:
    """Write to `draft`, compressed if its final `name` says so."""
    opener: Any = gzip.open if name.lower().endswith(".gz") else open
    with opener(draft, "wt", encoding="utf-8") as file:
        for record in records:
            file.write(json.dumps(record.to_dict(), ensure_ascii=False, default=str) + "\n")


def _lines(file: IO[bytes]) -> Iterator[bytes | None]:
    """None stands for a line past the limit, which is never held whole."""
    while line := file.readline(MAX_ROW_BYTES + 1):
        too_large = len(line) > MAX_ROW_BYTES
        while too_large and line and not line.endswith(b"\n"):
            line = file.readline(MAX_ROW_BYTES)
        yield None if too_large else line


def _row(path: Place, number: int, line: bytes) -> Row:
    try:
        values = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return Row(path, number, problem=NOT_UTF8)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        return Row(path, number, problem=f"not valid JSON ({reason}). Write one JSON object per line.")
    if not isinstance(values, dict):
        return Row(path, number, problem='not a JSON object. Write each line as {"text": "..."}.')
    return Row(path, number, values)
