"""Unlabelled text, read in bundles of files with the bad rows set aside."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from propray.errors import DataError
from propray.formats.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.formats.parsing import parsed
from propray.recipe.data import Source
from propray.records import Record

BUNDLE_BYTES = 2**24
_BUNDLE_FILES = 2000
# So few bad rows never fail a job, since in a small file each one is a large share.
_ALWAYS_TOLERATED = 10
_HOPELESS_AFTER = 1000


def bundles(parts: Iterable[Part]) -> list[list[Part]]:
    """Consecutive parts in groups that are each worth one task. A large part is by itself."""
    groups: list[list[Part]] = []
    size = 0
    for part in parts:
        if not groups or size + part.size > BUNDLE_BYTES or len(groups[-1]) == _BUNDLE_FILES:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += part.size
    return groups


@dataclass
class Tally:
    accepted: int = 0
    rejected: int = 0
    first_problem: str = ""

    @classmethod
    def of(cls, tallies: Sequence["Tally"]) -> "Tally":
        return cls(
            sum(tally.accepted for tally in tallies),
            sum(tally.rejected for tally in tallies),
            next((tally.first_problem for tally in tallies if tally.rejected), ""),
        )

    def reject(self, place: str, reason: str) -> None:
        self.rejected += 1
        self.first_problem = self.first_problem or f"{place}: {reason}"

    def check(self, max_rejected: float) -> None:
        rows = self.accepted + self.rejected
        tolerated = max(max_rejected * rows, _ALWAYS_TOLERATED if max_rejected else 0)
        if self.rejected > tolerated or (self.rejected and not self.accepted):
            raise DataError(
                f"{self.first_problem}\nThat is the first of {self.rejected:,} bad rows among {rows:,} read. "
                f"The limit is {max_rejected:.0%} (--max-rejected, or data.max_rejected in a recipe)."
            )


def read_corpus(
    parts: Iterable[Part],
    source: Source,
    max_rejected: float,
    tally: Tally,
    rejects: IO[str],
    input_columns: InputColumns | None = None,
) -> Iterator[tuple[Part, Record]]:
    """Counts in `tally`, which the caller checks, and writes bad rows to `rejects` as JSON Lines."""
    for part in parts:
        for row, record in parsed(part, source, labelled=bool(input_columns and input_columns.reads_spans)):
            record = input_columns(record) if input_columns else record
            if isinstance(record, Record):
                tally.accepted += 1
                yield part, record
                continue
            tally.reject(row.place, record)
            rejects.write(json.dumps({"file": str(row.file), "line": row.line, "reason": record}) + "\n")
            # A wrong column name must not cost a pass over a huge file.
            if not tally.accepted and tally.rejected >= _HOPELESS_AFTER and max_rejected < 1:
                tally.check(max_rejected)
