"""Reads Jigsaw's toxic comments. The text is `comment_text`, or `content` in test; the label is `toxic`."""

import csv
from collections.abc import Collection
from typing import Any

from propray.errors import DataError
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record


def text_column(names: Collection[str], source: Source) -> str | None:
    """Return the name of Jigsaw's text column among `names`, or None if the table is not Jigsaw's."""
    spellings = {name.strip().lower(): name for name in names}
    if source.text_column != "text" or "text" in spellings:
        return None
    return spellings.get("comment_text") or (
        spellings.get("content") if {"id", "lang"} <= set(spellings) else None
    )


def read(row: dict[str, Any], source: Source) -> ParsedRow | None:
    if not (name := text_column(row, source)):
        return None
    row["text"] = row.pop(name) or ""
    return ParsedRow(row, label_column=None if find_column(row, "label") else find_column(row, "toxic"))


def is_scores(path: AnyPath) -> bool:
    """Return whether the file is a submission or the test labels, which have `id,toxic` and no text."""
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    with path.open("rb") as file:
        return (
            file.readline(100).decode("utf-8-sig", "replace").replace('"', "").strip().lower() == "id,toxic"
        )


def read_scores(path: AnyPath) -> list[Record]:
    records = []
    for number, cells in enumerate(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()[1:]), 2):
        try:
            if any(cells):
                name, score = cells[0], float(cells[1])
                records.append(
                    Record(name, "", label=str(int(score >= 0.5)), probs={"0": 1 - score, "1": score})
                )
        except (IndexError, ValueError):
            raise DataError(f"{path} line {number}: write an id and a number.") from None
    return records
