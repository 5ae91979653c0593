"""Reads users' files into records: gold strictly, a corpus with its bad rows set aside."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from propray.errors import DataError
from propray.formats import jsonl, parquet, ptc, tables, texts
from propray.formats.layout import parts
from propray.formats.rows import NOT_UTF8, Row, to_record
from propray.recipe.schema import Format, Source
from propray.records import Record

_READERS: dict[Format, Callable[[Path, Source], Iterator[Row]]] = {
    "jsonl": jsonl.read,
    "parquet": parquet.read,
    "csv": tables.read,
    "text": texts.read,
    "ptc": ptc.read,
}
# So few bad rows never fail a job, since in a small file each one is a large share.
_ALWAYS_TOLERATED = 10
_HOPELESS_AFTER = 1000


def read_labelled(source: Source) -> list[Record]:
    """Gold or predictions. The first bad row stops the read, and so does an id that comes twice."""
    places: dict[str, str] = {}
    records = []
    for row, record in _parsed(source, labelled=True):
        if isinstance(record, str):
            raise DataError(f"{row.place}: {record}")
        if record.id in places:
            raise DataError(
                f"{row.place}: the id {record.id!r} is also at {places[record.id]}. Give each row its own."
            )
        places[record.id] = row.place
        records.append(record)
    return records


def read_predictions(source: Source) -> list[Record]:
    found = parts(source)
    if all(part.format == "ptc" for part in found):
        try:
            return [record for part in found for record in ptc.read_predictions(part.path)]
        except UnicodeDecodeError:
            raise DataError(f"{source}: {NOT_UTF8}") from None
    return read_labelled(source)


@dataclass
class Corpus:
    """Unlabelled text, streamed once. Bad rows go to the JSON Lines file `rejects`, and are counted."""

    source: Source
    rejects: Path
    max_rejected: float
    accepted: int = 0
    rejected: int = 0
    file: Path | None = None
    """The file that the latest record came from."""

    def __iter__(self) -> Iterator[Record]:
        first = ""
        self.rejects.unlink(missing_ok=True)
        for row, record in _parsed(self.source, labelled=False):
            if isinstance(record, Record):
                self.accepted += 1
                self.file = row.file
                yield record
                continue
            self.rejected += 1
            first = first or f"{row.place}: {record}"
            self.rejects.parent.mkdir(parents=True, exist_ok=True)
            with self.rejects.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"file": str(row.file), "line": row.line, "reason": record}) + "\n")
            if not self.accepted and self.rejected >= _HOPELESS_AFTER and self.max_rejected < 1:
                break
        rows = self.accepted + self.rejected
        tolerated = max(self.max_rejected * rows, _ALWAYS_TOLERATED if self.max_rejected else 0)
        if self.rejected > tolerated or (self.rejected and not self.accepted):
            raise DataError(
                f"{first}\nThat is the first of {self.rejected:,} bad rows among {rows:,} read. The limit is "
                f"{self.max_rejected:.0%} (--max-rejected, or data.max_rejected in a recipe)."
            )


def _parsed(source: Source, *, labelled: bool) -> Iterator[tuple[Row, Record | str]]:
    """Each row with its record, or with the reason why it has none."""
    for part in parts(source):
        try:
            for row in _READERS[part.format](part.path, source):
                if row.values is None:
                    yield row, str(row.problem)
                    continue
                name = part.name if row.line is None else f"{part.name}:{row.line}"
                try:
                    yield row, to_record(row.values, source, name, labelled=labelled)
                except DataError as error:
                    yield row, str(error)
        except UnicodeDecodeError:
            raise DataError(f"{part.path}: {NOT_UTF8}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
            raise DataError(
                f"{part.path} is cut off or damaged ({error}). Copy or download it again."
            ) from None
        except OSError as error:
            raise DataError(f"{part.path} cannot be read: {error}.") from None
