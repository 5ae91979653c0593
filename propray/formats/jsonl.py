"""JSON Lines, plain or gzipped."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from propray.errors import DataError
from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row
from propray.recipe.schema import Source
from propray.records import Record


def opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == ".gz" else open


def read(path: Path, source: Source) -> Iterator[Row]:
    with opener(path)(path, "rb") as file:
        for number, line in enumerate(_lines(file), 1):
            if line is None:
                yield Row(path, number, problem=TOO_LARGE)
            elif number == 1 and line.lstrip(b"\xef\xbb\xbf ").startswith(b"["):
                raise DataError(f"{path} line 1: this is a JSON array. Write one JSON object per line.")
            elif line.strip():
                yield _row(path, number, line)


def write(records: Iterable[Record], draft: Path, path: Path) -> None:
    """Write to `draft`, compressed if the final name `path` says so."""
    with opener(path)(draft, "wt", encoding="utf-8") as file:
        for record in records:
            file.write(json.dumps(record.to_dict(), ensure_ascii=False, default=str) + "\n")


def _lines(file: IO[bytes]) -> Iterator[bytes | None]:
    """None stands for a line past the limit, which is never held whole."""
    while line := file.readline(MAX_ROW_BYTES + 1):
        too_large = len(line) > MAX_ROW_BYTES
        while too_large and line and not line.endswith(b"\n"):
            line = file.readline(MAX_ROW_BYTES)
        yield None if too_large else line


def _row(path: Path, number: int, line: bytes) -> Row:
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
