"""Reads the numeric scores of texts, which are the gold and the predictions of regression."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from propray.errors import ConfigError, DataError, counted, first_few
from propray.formats.annotations.labels import are_joined_numbers
from propray.formats.gold import LocatedRecord, read_with_locations
from propray.formats.notes import Notes
from propray.formats.rows import find_column
from propray.metrics.scores import is_scored, scores_of
from propray.recipe.data import Source
from propray.recipe.tasks import SCORE
from propray.records import Record, is_classified

# In 1,234 the comma could as well separate thousands, so that is refused.
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))")
_MAX_NUMBERED_CLASSES = 20
_QUANTILES = {"lowest": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "highest": 1}


def read_scores(source: Source, how_to_name: str | None) -> list[Record]:
    """Read all rows as `with_scores` does.

    `how_to_name` is the option that names the gold's column of scores, or None if these are predictions.
    """
    if isinstance(source.label_column, list) or source.label_separator:
        raise ConfigError(
            f"{source}: regression learns one number for each text. "
            "Name a single label_column, and no label_separator."
        )
    notes = Notes()
    rows = read_with_locations(source, notes)
    records = with_scores(rows, notes, from_label=bool(source.label_column))
    if not any(map(is_scored, records)):
        columns = first_few(list(dict.fromkeys(name for row in rows[:100] for name in row.record.columns)))
        remedy = "Name the output of `propray tag` with a regression model."
        if how_to_name:
            remedy = f"Call their column `score`, or name it with {how_to_name}."
        hint = f" Its other columns: {columns}." if columns else ""
        raise DataError(f"{source} holds no scores in its {counted(len(rows), 'row')}. {remedy}{hint}")
    first = rows[0].record
    if (
        how_to_name
        and not source.label_column
        and as_number(first.label) is not None
        and has_score_column([first])
    ):
        notes.add(f"`score` is read and `label` is not; {how_to_name} chooses the column", rows[0].place)
    notes.warn()
    return records


def with_scores(rows: Sequence[LocatedRecord], notes: Notes, from_label: bool = False) -> list[Record]:
    """Return the records with a float in the column `score`, and with no labels or spans.

    The number comes from the column `score` if any row has one, and otherwise from the label. A row with an
    empty cell has no such column, and a cell that is no number raises `DataError`.
    """
    from_label = from_label or not has_score_column([row.record for row in rows])
    records = []
    for row in rows:
        cell = _cell(row.record, from_label)
        if (number := as_number(cell)) is None and not _is_empty(cell):
            raise DataError(
                f"{row.place}: the score {cell!r:.40} is not a number. "
                "Write one such as 3.5, or leave the cell empty."
            )
        if number is None:
            notes.add("the score is empty, so the row is left out", row.place)
        records.append(_with_score(row.record, number))
    return records


def with_scores_if_any(rows: Sequence[LocatedRecord], notes: Notes) -> list[Record]:
    """Return the records with their scores if they look like gold for regression, and otherwise none.

    They do if they have numbers under `score` and no other annotation, or labels that are too many different
    numbers to be classes and are not shares from 0 to 1. A cell that is no number is noted.
    """
    records = [row.record for row in rows]
    if any(record.spans is not None for record in records):
        return []
    if are_joined_numbers({record.label for record in records if record.label}):
        return []
    from_label = any(map(is_classified, records))
    cells = [_cell(record, from_label) for record in records]
    numbers = list(map(as_number, cells))
    found = [number for number in numbers if number is not None]
    if 2 * len(found) <= sum(not _is_empty(cell) for cell in cells):
        return []
    fractions = {number for number in found if not number.is_integer()}
    if from_label and (len(fractions) <= _MAX_NUMBERED_CLASSES or all(0 <= one <= 1 for one in fractions)):
        return []
    for row, cell, number in zip(rows, cells, numbers, strict=True):
        if number is None:
            notes.add("a score is empty" if _is_empty(cell) else "a score is not a number", row.place)
    return list(map(_with_score, records, numbers))


def describe_scores(records: Sequence[Record]) -> dict[str, float] | None:
    """Return the quartiles and the mean of the records' scores, or None if they have none."""
    if not len(scores := scores_of(list(filter(is_scored, records)))):
        return None
    quartiles = {name: float(np.quantile(scores, share)) for name, share in _QUANTILES.items()}
    return quartiles | {"mean": float(scores.mean())}


def has_score_column(records: Sequence[Record]) -> bool:
    return any(not _is_empty(_cell(record, from_label=False)) for record in records)


def as_number(cell: Any) -> float | None:
    """Return the finite number in a cell, or None if it holds anything else."""
    text = str(cell).strip()
    with suppress(ValueError):
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
        return number if math.isfinite(number) else None
    return None


def _cell(record: Record, from_label: bool) -> Any:
    if not from_label:
        return record.columns.get(find_column(record.columns, SCORE) or SCORE)
    return list(record.classes) if len(record.classes) > 1 else next(iter(record.classes), None)


def _is_empty(cell: Any) -> bool:
    # pandas writes NaN for an empty cell.
    return cell is None or cell != cell or not str(cell).strip()


def _with_score(record: Record, number: float | None) -> Record:
    columns = {name: value for name, value in record.columns.items() if name.strip().lower() != SCORE}
    columns |= {} if number is None else {SCORE: number}
    return replace(record, label=None, labels=None, probs=None, spans=None, columns=columns)
