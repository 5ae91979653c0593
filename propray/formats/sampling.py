"""Reads a sample of a corpus, and estimates how many rows the whole has."""

import random
from collections.abc import Sequence
from typing import IO, Any

from propray import paths
from propray.formats.corpus import RowCounts
from propray.formats.files import hub, parquet
from propray.formats.files.discovery import Part
from propray.formats.parsing import READERS, parsed
from propray.recipe.data import Source
from propray.records import Record

_CHARACTERS = 6_000_000
_MIN_PARTS = 3
_MAX_PARTS = 500
_MAX_ROWS_PER_PART = 20_000


def sample(parts: Sequence[Part], source: Source) -> tuple[list[Record], RowCounts, float]:
    """Read the first rows of some randomly chosen parts.

    Return the records, their counts, and the estimated number of rows in the corpus per row sampled.
    """
    records: list[Record] = []
    row_counts = RowCounts()
    characters, covered_bytes = 0, 0.0
    for part in random.Random(0).sample(parts, min(len(parts), _MAX_PARTS)):
        if characters >= _CHARACTERS:
            break
        limit = characters + _CHARACTERS // min(len(parts), _MIN_PARTS)
        streamed = part.format in ("jsonl", "csv", "tar", "text", "lines")
        tracked: Any = _TrackedPath(paths.to_path(part.path)) if streamed else None
        rows = READERS[part.format](tracked, source) if streamed else None
        share = 1.0
        for count, (row, record) in enumerate(parsed(part, source, labelled=False, rows=rows), 1):
            if isinstance(record, str):
                row_counts.reject(row.place, record)
            else:
                records.append(record)
                characters += len(record.text)
            if (characters >= limit or count == _MAX_ROWS_PER_PART) and (
                streamed or part.format in ("parquet", "datasets")
            ):
                if streamed:
                    share = tracked.file.tell() / part.size
                elif part.format == "parquet":
                    share = count / parquet.footer(paths.to_path(part.path)).num_rows
                else:
                    total_rows = hub.rows(part.path, source)
                    share = (
                        count * len(parts) / total_rows
                        if total_rows
                        else _CHARACTERS / _MIN_PARTS / part.size
                    )
                break
        covered_bytes += min(1.0, share) * part.size
    row_counts.accepted = len(records)
    return records, row_counts, sum(part.size for part in parts) / covered_bytes if covered_bytes else 1.0


class _TrackedPath:
    """A path that remembers the file it opened, whose position shows how far a reader has come."""

    def __init__(self, path: paths.AnyPath) -> None:
        self._path = path
        self.name = path.name

    def __str__(self) -> str:
        return str(self._path)

    def open(self, mode: str) -> IO[bytes]:
        self.file = self._path.open("rb")
        return self.file
