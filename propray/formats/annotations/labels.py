"""Parses the labels of whole texts, as people write them in cells and fields."""

import functools
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from propray import progress
from propray.errors import DataError
from propray.formats.literals import parse_literal
from propray.records import Record, span_labels

_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null")
"""The words that stand for an empty cell in a column of numbers."""
_NO_VALUE = re.compile(r"#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0|SPILL|CALC)!)|<NA>", re.IGNORECASE)
"""What a spreadsheet or pandas writes where it has no value. It is never a class."""
_USUAL_SEPARATORS = ("|", ";", ",", "#")
_SEPARATOR = re.compile(r" and |_{2,}|\s*[|;,#]|[^\w.'|;,#-]+")
"""What may stand between labels. A single hyphen, underscore or point is part of a name."""
_SHARE_OF_WORD = {"true": 1.0, "yes": 1.0, "x": 1.0, "false": 0.0, "no": 0.0, "": 0.0, "none": 0.0}


def from_cell(value: Any, separator: str | None) -> dict[str, Any]:
    """Return the record's label fields for one cell.

    The cell holds a name, a list of names or probabilities by name, perhaps as JSON or Python text.
    """
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = parse_literal(value)
    if isinstance(value, str) and _NO_VALUE.fullmatch(value.strip()):
        return {"label": None}
    if (
        isinstance(value, list)
        and value
        and all(isinstance(item, dict) and "taxonomy" in item for item in value)
    ):
        return {"labels": [name for item in value for name in taxonomy_labels(item["taxonomy"])]}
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
        names = (name for name in map(_name, value) if name and not _NO_VALUE.fullmatch(name))
        return {"labels": list(dict.fromkeys(names))}
    return {"label": _name(value) or None}


def taxonomy_labels(paths: Iterable[Sequence[str]]) -> list[str]:
    """Return a label, such as `Sport/Tennis`, for each path through one of Label Studio's taxonomies."""
    return ["/".join(path) for path in paths]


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
    return {str(name): float(p) for name, p in dict(pairs).items() if p is not None}


def normalise_labels(records: Sequence[Record], source: object) -> list[Record]:
    """Return the records with labels derived from bare probabilities and from numbers.

    A share from 0 to 1 is read as a soft label: the probability of the class `1`.
    """
    names = {record.label for record in records if record.label is not None}
    if are_joined_numbers(names):
        return list(records)
    numbers = {label: _number(label) for label in names}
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


def are_joined_numbers(labels: Collection[str]) -> bool:
    """Return whether labels such as `4,27` list the numbers of classes, and have no decimal comma.

    They do if most consist of numbers that are labels by themselves, and none is like `3,3` or `3,05`.
    """
    lists = [label.split(",") for label in labels if re.fullmatch(r"\d+(,\d+)+", label)]
    if any(len(set(parts)) < len(parts) or any(re.match(r"0\d", part) for part in parts) for parts in lists):
        return False
    return 2 * sum(all(part in labels for part in parts) for parts in lists) > len(lists)


def find_joined_labels(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    """Yield each label that looks like several, with what separates them.

    With one of the usual separators, it is enough that a part is a label by itself, or that parts come in
    either order, which rules out a hierarchy. Any other separator, and any in labels that were already split,
    must give nothing but labels in most places.
    """
    was_split = any(len(record.classes) > 1 for record in records)
    cells = dict.fromkeys(record.label for record in records if record.label)
    names = dict.fromkeys(name for record in records for name in record.classes) if was_split else cells
    separators = (found.strip() or found for name in names for found in _SEPARATOR.findall(name))
    for separator in dict.fromkeys(separators):
        parts_of = {name: [part.strip() for part in name.split(separator)] for name in names}
        parts_of = {name: parts for name, parts in parts_of.items() if len(parts) > 1 and all(parts)}
        joined = [name for name, parts in parts_of.items() if all(part in names for part in parts)]
        if separator in _USUAL_SEPARATORS:
            shared = {parts[0] for parts in parts_of.values()} & {parts[-1] for parts in parts_of.values()}
            joined += [
                name
                for name, parts in parts_of.items()
                if name in cells and any(part in names or part in shared for part in parts)
            ]
        elif 2 * len(joined) <= len(parts_of):
            continue
        yield from ((name, separator) for name in dict.fromkeys(joined))


def check_not_joined(records: Sequence[Record], source: object, separator: str | None) -> None:
    """Raise `DataError` if a label looks like several. The cells were split at `separator`, if any."""
    for label, found in find_joined_labels(records):
        if separator:
            raise DataError(
                f"{source}: {label!r} looks like several labels, but the label separator is {separator!r}. "
                "Use one separator throughout, or rename this class."
            )
        if any(record.label == label for record in records):
            otherwise = "set label_separator to a character that no label has"
            if _number(label.replace(",", ".")):
                otherwise = "write numbers with a decimal point"
            raise DataError(
                f"{source}: {label!r} looks like several labels. If it is, pass --label-separator {found!r}, "
                f"or set label_separator: {found!r} beside the path in a recipe. If not, {otherwise}."
            )


def label_key(label: str) -> str:
    """Return what is the same for labels that differ only in case, spacing, Unicode form or a final stop."""
    return re.sub(r"(?<=\w)\.$", "", _tidy(unicodedata.normalize("NFKC", label)).casefold())


def unify_spelling(groups: Sequence[Sequence[Record]], source: object) -> list[list[Record]]:
    """Give the labels of texts and spans that look alike one spelling, with a warning for each other one.

    It is the commonest spelling without stray or invisible characters.
    """
    spellings = _choose_spellings(_label_counts(record for group in groups for record in group), {}, source)
    return [_respelled(group, spellings) for group in groups]


def spelled_as_gold(predictions: Sequence[Record], gold: Sequence[Record]) -> list[Record]:
    """Give predicted labels the spelling of the gold's label that they look like, with a warning."""
    known = {label_key(label): label for label in _label_counts(gold)}
    return _respelled(predictions, _choose_spellings(_label_counts(predictions), known, "Predictions"))


def quoted_apart(label: str, other: str) -> tuple[str, str]:
    """Quote two labels so that their difference shows, even if it is only in how an accent is encoded."""
    look_equal = unicodedata.normalize("NFC", label) == unicodedata.normalize("NFC", other)
    return (ascii(label), ascii(other)) if look_equal else (repr(label), repr(other))


def _tidy(label: str) -> str:
    return " ".join("".join(letter for letter in label if unicodedata.category(letter) != "Cf").split())


def _label_counts(records: Iterable[Record]) -> Counter[str]:
    return Counter(name for record in records for name in (*record.classes, *span_labels(record)))


def _choose_spellings(counts: Counter[str], known: dict[str, str], source: object) -> dict[str, str]:
    """Return the spelling for each label's key, or nothing if no label changes. Those `known` are kept."""
    spellings, changes = dict(known), False
    for label, count in sorted(counts.most_common(), key=lambda pair: pair[0] != _tidy(pair[0])):
        if (chosen := spellings.setdefault(label_key(label), label)) != label:
            old, new = quoted_apart(label, chosen)
            times = "once" if count == 1 else f"{count:,} times"
            progress.warn(f"{source}: the label {old} ({times}) is read as {new}.")
            changes = True
    return spellings if changes else {}


def _respelled(records: Sequence[Record], spellings: Mapping[str, str]) -> list[Record]:
    @functools.cache
    def respell(label: str) -> str:
        return spellings.get(label_key(label), label)

    def respell_probs(probs: Mapping[str, float] | None) -> Mapping[str, float] | None:
        merged: dict[str, float] = {}
        for label, p in (probs or {}).items():
            merged[respell(label)] = max(p, merged.get(respell(label), p))
        return probs and merged

    def respell_record(record: Record) -> Record:
        return replace(
            record,
            label=record.label and respell(record.label),
            labels=record.labels and list(dict.fromkeys(map(respell, record.labels))),
            probs=respell_probs(record.probs),
            spans=record.spans
            and [
                replace(span, label=span.label and respell(span.label), probs=respell_probs(span.probs))
                for span in record.spans
            ],
        )

    return list(map(respell_record, records) if spellings else records)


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
