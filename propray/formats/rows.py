"""Turns the raw rows that every reader yields into validated records."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from propray.errors import DataError
from propray.formats import labels
from propray.formats.offsets import parse_spans
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.values import Offsets
from propray.records import FIELDS, Record

MAX_ROW_BYTES = 5_000_000
NAME_THE_TEXT = (
    "Name the text's column with --text-column, or for a recipe with --set data.train.text_column=NAME, "
    "and likewise for data.pool."
)
TOO_LARGE = f"the row is larger than the limit of {MAX_ROW_BYTES // 10**6} MB. Cut it into several rows."
NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8."


@dataclass(frozen=True)
class Row:
    """What a reader found at one place: its values, or why it has none."""

    file: AnyPath | str
    line: int | None
    values: Mapping[str, Any] | None = None
    problem: str | None = None
    notes: tuple[str, ...] = ()
    """What the reader decided for the user."""
    item: int | None = None
    """In a JSON array, whose items may share a line."""
    features: Mapping[str, Any] | None = None
    """The `datasets` library's description of the columns, which names their classes."""

    @property
    def place(self) -> str:
        word = "row" if str(self.file).lower().endswith((".parquet", ".arrow", ".xlsx")) else "line"
        item = f", item {self.item}" if self.item else ""
        return str(self.file) if self.line is None else f"{self.file} {word} {self.line}{item}"


def kept_name(name: str, taken: Iterable[str]) -> str:
    """The name under which an input column survives when propray needs its own."""
    taken = set(taken)
    name = f"input_{name}"
    while name in taken:
        name = f"input_{name}"
    return name


def to_record(
    values: Mapping[str, Any],
    source: Source,
    default_id: str,
    *,
    labelled: bool,
    usual: Offsets = "codepoints",
    label_column: str | None = None,
) -> Record:
    """Raise `DataError`, without a place, for a bad row.

    Unless `labelled`, spans and any field that does not fit the schema are kept unread as `input_NAME`:
    text that is only to be tagged is not refused for its annotations.
    """
    rest = dict(values)
    try:
        size = len(json.dumps(rest, ensure_ascii=False, default=str).encode())
    except UnicodeEncodeError:
        raise DataError("the row holds a lone surrogate, half of a character. Remove it.") from None
    if size > MAX_ROW_BYTES:
        raise DataError(TOO_LARGE)

    text_name = find_column(rest, source.text_column)
    if text_name is None:
        raise DataError(
            f"there is no column {source.text_column!r}, only {', '.join(map(repr, rest)) or '{}'}. "
            + NAME_THE_TEXT
        )
    text = rest.pop(text_name)
    if not isinstance(text, str):
        raise DataError(f"the text is {'null' if text is None else repr(text)[:40]}. Give a string.")
    id_name = find_column(rest, source.id_column)
    if id_name is None and source.id_column != "id":
        raise DataError(f"there is no id column {source.id_column!r}, only {', '.join(map(repr, values))}.")
    row_id = rest.pop(id_name) if id_name else None

    fields = _take_labels(rest, source, source.label_column or label_column) if labelled else {}
    for field, parse in _PARSERS.items():
        if field not in fields and (name := find_column(rest, field)) is not None:
            if not labelled and field in ("label", "labels") and not _is_text(rest[name]):
                continue
            try:
                fields[field] = None if rest[name] is None else parse(rest[name])
            except (TypeError, ValueError):
                continue
            del rest[name]
    if labelled and (name := find_column(rest, "spans")) is not None:
        fields["spans"] = parse_spans(rest.pop(name), text, source.offsets, usual)
    columns = {kept_name(name, values) if name in FIELDS else name: value for name, value in rest.items()}
    return Record(
        id=default_id if row_id in (None, "") else str(row_id),
        text=text,
        columns=columns,
        **{field: value for field, value in fields.items() if value is not None},
    )


def find_column(values: Mapping[str, Any], wanted: str) -> str | None:
    """`wanted` as the row spells it, allowing for letter case and stray spaces."""
    if wanted in values:
        return wanted
    return next((name for name in values if name.strip().lower() == wanted.lower()), None)


def _take_labels(rest: dict[str, Any], source: Source, wanted: str | list[str] | None) -> dict[str, Any]:
    """Removes the whole text's labels from the row. Fields that must stay unset are None."""
    names = [wanted] if isinstance(wanted, str) else wanted or ["label", "labels"]
    found = [name for name in (find_column(rest, own) for own in names) if name is not None]
    if wanted and len(found) < len(names):
        missing = next(name for name in names if find_column(rest, name) is None)
        raise DataError(f"there is no label column {missing!r}, only {', '.join(map(repr, rest))}.")
    fields: dict[str, Any] = {"label": None, "labels": None}
    if isinstance(wanted, list):
        return fields | labels.from_columns(
            {own: rest.pop(name) for own, name in zip(names, found, strict=True)}
        )
    for name in found:
        try:
            own = labels.from_cell(rest[name], source.label_separator)
        except (TypeError, ValueError):
            if wanted:
                raise DataError(
                    f"cannot read the label {rest[name]!r:.60}. Give a name, or a list."
                ) from None
            continue
        # A Parquet file of propray's has both columns, of which one is null.
        if rest.pop(name) is not None or len(found) == 1:
            fields |= own
    return fields


def _is_text(value: Any) -> bool:
    return all(isinstance(item, str | None) for item in (value if isinstance(value, list) else [value]))


def _name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise TypeError
    return str(value)


def _offset(value: Any) -> int:
    if not 0 <= (offset := int(str(value))) < 2**63:
        raise ValueError
    return offset


def _names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise TypeError
    return tuple(map(_name, value))


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "doc_id": _name,
    "offset": _offset,
    "lang": _name,
    "label": _name,
    "labels": _names,
    "probs": labels.probabilities,
}
