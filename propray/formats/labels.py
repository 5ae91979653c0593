"""Parses the labels of whole texts, as people write them in cells and fields."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from propray import progress
from propray.errors import DataError
from propray.records import Record, span_labels

_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null")
"""The words that stand for an empty cell in a column of numbers."""
_SHARE_OF_WORD = {"true": 1.0, "yes": 1.0, "x": 1.0, "false": 0.0, "no": 0.0, "": 0.0, "none": 0.0}


def from_cell(value: Any, separator: str | None) -> dict[str, Any]:
    """Return the record's label fields for one cell.

    The cell holds a name, a list of names or probabilities by name, perhaps as JSON or Python text.
    """
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = _parse_literal(value)
    if isinstance(value, dict):
        # Label Studio's flat exports wrap several choices in {"choices": [...]}.
        return from_cell(value["choices"], None) if "choices" in value else {"probs": probabilities(value)}
    if separator and not isinstance(value, list):
        value = _name(value).split(separator)
    if isinstance(value, list):
        if len(value) > 2 and all(
            isinstance(element, int | float) and element in (0, 1) for element in value
        ):
            raise DataError(
                f"the labels {value!r:.40} are positions without names. List the names, or give each label a "
                "column and name those with label_column."
            )
        return {"labels": list(dict.fromkeys(filter(None, map(_name, value))))}
    return {"label": _name(value) or None}


def from_columns(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record's label fields from one column per label. An empty cell is 0, unless all are."""
    if all(cell in (None, "") for cell in cells.values()):
        return {}
    shares = {
        name: _SHARE_OF_WORD.get(_name(cell).lower(), _number(_name(cell))) for name, cell in cells.items()
    }
    for name, share in shares.items():
        if share is None or not 0 <= share <= 1:
            raise DataError(f"the column {name} holds {cells[name]!r:.40}. Write a number from 0 to 1.")
    labels = [name for name, share in shares.items() if share and share >= 0.5]
    return {"labels": labels, "probs": shares if set(shares.values()) - {0, 1} else None}


def probabilities(value: Any) -> dict[str, float]:
    """Parse probabilities by label from a mapping, a list of pairs, or the JSON of either."""
    pairs = json.loads(value) if isinstance(value, str) else value
    return {str(name): float(p) for name, p in dict(pairs).items()}


def normalise_labels(records: Sequence[Record], source: object) -> list[Record]:
    """Return the records with labels derived from bare probabilities and from numbers.

    A share from 0 to 1 is read as a soft label: the probability of the class `1`.
    """
    numbers = {label: _number(label) for label in {record.label for record in records} if label is not None}
    words = {label for label, number in numbers.items() if number is None}
    missing = words if words != set(numbers) and all(word.lower() in _MISSING for word in words) else set()
    non_shares = {
        label for label, number in numbers.items() if number is None or not 0 <= number <= 1
    } - missing
    non_share_records = [record for record in records if record.label in non_shares]
    # Ratings such as 0.5, 1 and 1.5 are classes. A single row above 1 is more likely a total.
    if (len(non_share_records) == 1 or words - missing) and any(
        0 < number < 1 for number in numbers.values() if number
    ):
        example = non_share_records[0]
        raise DataError(
            f"{source}: the labels are shares from 0 to 1, but the row {example.id!r} has {example.label!r}. "
            "Write such a number, or leave the cell empty."
        )
    bare_probs = [record.probs for record in records if record.probs and not record.classes]
    exclusive = all(abs(sum(probs.values()) - 1) < 0.02 for probs in bare_probs)

    def normalise(record: Record) -> Record:
        probs = record.probs
        if probs and not all(0 <= p <= 1 for p in probs.values()):
            raise DataError(f"{source}: the probs of the row {record.id!r} are not all from 0 to 1.")
        if probs and record.label is None and record.labels is None:
            if exclusive:
                return replace(record, label=max(probs, key=probs.__getitem__))
            return replace(record, labels=[name for name, p in probs.items() if p >= 0.5])
        if record.label in missing:
            return replace(record, label=None)
        number = numbers.get(record.label or "")
        if number is not None and number.is_integer() and re.search("[.,]|e[-+]", record.label or "", re.I):
            return replace(record, label=str(int(number)))
        if number is not None and not non_shares and not number.is_integer():
            return replace(record, label=str(int(number >= 0.5)), probs={"0": 1 - number, "1": number})
        return record

    return list(map(normalise, records))


def unify_spelling(groups: Sequence[Sequence[Record]], source: object) -> list[list[Record]]:
    """Give labels that differ only in letter case their commonest spelling, with a warning."""
    counts = Counter(
        name for group in groups for record in group for name in (*record.classes, *span_labels(record))
    )
    spellings: dict[str, str] = {}
    for label, count in counts.most_common():
        if (commonest := spellings.setdefault(label.casefold(), label)) != label:
            progress.warn(f"{source}: the label {label!r} ({count:,} times) is read as {commonest!r}.")

    def respell(labels: Iterable[str]) -> list[str]:
        return [spellings.get(label.casefold(), label) for label in labels]

    def respell_record(record: Record) -> Record:
        return replace(
            record,
            label=record.label and respell([record.label])[0],
            labels=record.labels and list(dict.fromkeys(respell(record.labels))),
            probs=record.probs and dict(zip(respell(record.probs), record.probs.values(), strict=True)),
            spans=record.spans
            and [replace(span, label=span.label and respell([span.label])[0]) for span in record.spans],
        )

    return [list(group if len(spellings) == len(counts) else map(respell_record, group)) for group in groups]


def _parse_literal(text: str) -> Any:
    """Parse JSON or a Python literal, which is how pandas saves a list. Return other text unchanged."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    return text


def _name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError
    # pandas writes NaN for an empty cell.
    if value is None or value != value:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _number(text: str) -> float | None:
    with suppress(ValueError):
        # A spreadsheet may write a decimal comma.
        number = float(text.replace(",", ".") if re.fullmatch(r"0,\d+|1,0+", text) else text)
        return number if math.isfinite(number) else None
    return None
