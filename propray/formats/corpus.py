"""Reads unlabelled text in groups of files, and sets the bad rows aside."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from propray import progress
from propray.errors import DataError
from propray.formats.files.discovery import Part
from propray.formats.files.headers import TITLE_NOTE
from propray.formats.input_columns import InputColumns
from propray.formats.parsing import parsed
from propray.formats.rows import Row
from propray.recipe.data import Source
from propray.records import Record

GROUP_BYTES = 2**24
_MAX_GROUP_FILES = 2000
# So few bad rows never fail a job, since in a small file each one is a large share.
_ALWAYS_TOLERATED = 10
_EARLY_CHECK_ROWS = 1000


def groups_of_files(parts: Iterable[Part]) -> list[list[Part]]:
    """Group consecutive parts, so that each group is worth one task. A large part stands alone."""
    groups: list[list[Part]] = []
    size = 0
    for part in parts:
        if not groups or size + part.size > GROUP_BYTES or len(groups[-1]) == _MAX_GROUP_FILES:
            groups.append([])
            size = 0
        groups[-1].append(part)
        size += part.size
    return groups


@dataclass
class RowCounts:
    """The numbers of accepted and rejected rows, and the place and reason of the first rejection."""

    accepted: int = 0
    rejected: int = 0
    first_problem: str = ""

    @classmethod
    def of(cls, all_row_counts: Sequence["RowCounts"]) -> "RowCounts":
        """Return the sum of the counts."""
        return cls(
            sum(row_counts.accepted for row_counts in all_row_counts),
            sum(row_counts.rejected for row_counts in all_row_counts),
            next((row_counts.first_problem for row_counts in all_row_counts if row_counts.rejected), ""),
        )

    def reject(self, place: str, reason: str) -> None:
        self.rejected += 1
        self.first_problem = self.first_problem or f"{place}: {reason}"

    def check(self, max_rejected: float) -> None:
        """Raise `DataError` if every row was rejected, or more than the share `max_rejected` allows."""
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
    row_counts: RowCounts,
    rejects: IO[str] | None,
    input_columns: InputColumns | None = None,
    rows: Iterable[Row] | None = None,
) -> Iterator[tuple[Part, Record]]:
    """Yield each good record with its part, and write bad rows to `rejects` as JSON Lines.

    The caller must check the `row_counts`. Without `rejects`, nothing is reported.
    `rows` are some raw rows of a single part, to read instead of the whole.
    """
    reads_spans = bool(input_columns and input_columns.reads_spans)
    has_noted_title = rejects is None
    for part in parts:
        for row, record in parsed(part, source, labelled=reads_spans, spans_only=True, rows=rows):
            if TITLE_NOTE in row.notes and not has_noted_title:
                progress.warn(f"{row.place}: {TITLE_NOTE}.")
                has_noted_title = True
            record = input_columns(record) if input_columns else record
            if isinstance(record, Record):
                row_counts.accepted += 1
                yield part, record
                continue
            row_counts.reject(row.place, record)
            if rejects:
                rejects.write(json.dumps({"file": str(row.file), "line": row.line, "reason": record}) + "\n")
            # A wrong column name must not cost a pass over a huge file.
            if not row_counts.accepted and row_counts.rejected >= _EARLY_CHECK_ROWS and max_rejected < 1:
                row_counts.check(max_rejected)
