"""Turns the raw rows that every reader yields into validated records."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from propray.errors import DataError
from propray.formats.annotations import labels
from propray.formats.annotations.offsets import parse_spans
from propray.formats.annotations.prob_columns import gathered
from propray.formats.literals import as_list
from propray.formats.nested import chat_as_text, path_to_a_string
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
UNDECODED = re.compile("[\udc80-\udcff]")
"""What the error handler `surrogateescape` makes of bytes that are not UTF-8."""
_SHEET_COLUMNS = ("suggested_label", "audit_row")
_as_json = json.JSONEncoder(
    ensure_ascii=False,
    default=lambda value: "x" * len(value) if isinstance(value, bytes) else str(value),
    check_circular=False,
    skipkeys=True,
).encode
"""Writes a row in order to measure it, with bytes at their own length."""


@dataclass(slots=True)
class Row:
    """What a reader found at one place in a file: the row's values, or the reason why it has none."""

    file: AnyPath | str
    line: int | None
    values: Mapping[str, Any] | None = None
    problem: str | None = None
    notes: tuple[str, ...] = ()
    """The decisions that the reader made for the user, to be shown as warnings."""
    item: int | None = None
    """The row's position in a JSON array, counted from 1, since items may share a line."""
    features: Mapping[str, Any] | None = None
    """The `datasets` library's description of the columns, which names their classes."""
    in_memory: bool = False
    """Whether the row stays in its caller's table, so that the limit on size holds only for its text."""

    @property
    def place(self) -> str:
        word = "row" if str(self.file).lower().endswith((".parquet", ".arrow", ".xlsx")) else "line"
        item = f", item {self.item}" if self.item else ""
        return str(self.file) if self.line is None else f"{self.file} {word} {self.line}{item}"


def option_hint(key: str, value: str) -> str:
    """Return the words that tell the user how to give a reading option, to a command or in a recipe."""
    return f"pass --{key.replace('_', '-')} {value}, or set {key}: {value} beside the path in a recipe"


def tokens_in(values: Mapping[str, Any]) -> list[str] | None:
    """Return the row's list of tokens, if it has one."""
    tokens = as_list(values.get(find_column(values, "tokens") or find_column(values, "words") or ""))
    return tokens if tokens and all(isinstance(token, str) for token in tokens) else None


def renamed_input_column(name: str, taken: Iterable[str]) -> str:
    """Return an unused name, such as `input_NAME`, for an input column whose name propray needs."""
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
    spans_only: bool = False,
    default_unit: Offsets = "codepoints",
    label_column: str | None = None,
    notes: list[str] | None = None,
    in_memory: bool = False,
) -> Record:
    """Validate a row's values and return its record. A bad row raises `DataError`, without a place.

    Unless `labelled`, spans and any field that does not fit the schema are kept unread as `input_NAME`:
    text that is only to be tagged is not refused for its annotations. With `spans_only`, that still
    holds for the whole text's labels. Decisions are added to `notes`.
    """
    reads_labels = labelled and not spans_only
    remaining = dict(gathered(values) if reads_labels and _has_prob_columns(tuple(values)) else values)
    text_name = find_column(remaining, source.text_column)
    _check_size({text_name: remaining[text_name]} if in_memory and text_name else remaining)
    if text_name is None:
        raise DataError(
            f"there is no column {source.text_column!r}, only {', '.join(map(repr, remaining)) or '{}'}. "
            + NAME_THE_TEXT
        )
    # A chat keeps its messages as a column, since its text does not give them back.
    text = remaining.pop(text_name) if isinstance(remaining[text_name], str) else _chat(remaining, text_name)
    id_name = find_column(remaining, source.id_column)
    if id_name is None and source.id_column != "id":
        raise DataError(f"there is no id column {source.id_column!r}, only {', '.join(map(repr, values))}.")
    row_id = remaining.pop(id_name) if id_name else None
    row_id = default_id if row_id in (None, "") else str(row_id)
    if not labelled and _spellings(tuple(remaining)).keys().isdisjoint(FIELDS):
        return Record(row_id, text, row_id, columns=remaining)

    fields = _take_labels(remaining, source, source.label_column or label_column) if reads_labels else {}
    for field, parse in _PARSERS.items():
        if field not in fields and (name := find_column(remaining, field)) is not None:
            try:
                parsed = None if remaining[name] is None else parse(remaining[name])
            except (TypeError, ValueError):
                continue
            if not (reads_labels or _is_unchanged(field, remaining[name], parsed)):
                continue
            fields[field] = parsed
            del remaining[name]
    if labelled and (name := find_column(remaining, "spans")) is not None:
        fields["spans"] = parse_spans(
            remaining.pop(name), text, source.offsets, default_unit, tokens_in(remaining), notes
        )
    columns = {
        renamed_input_column(name, values) if name in FIELDS else name: value
        for name, value in remaining.items()
    }
    return Record(
        id=row_id,
        text=text,
        columns=columns,
        **{field: value for field, value in fields.items() if value is not None},
    )


def _chat(values: Mapping[str, Any], name: str) -> str:
    """Return the text of a column that holds no string. Raise `DataError` unless it holds a chat."""
    value = values[name]
    if text := chat_as_text(value):
        return text
    remedy = "Give a string"
    if isinstance(value, dict) and (path := path_to_a_string(value, name)):
        remedy = f"To read one of its fields, {option_hint('text_column', path)}"
    raise DataError(f"the text is {'null' if value is None else repr(value)[:40]}. {remedy}.")


def find_column(values: Mapping[str, Any], column: str) -> str | None:
    """Return the row's spelling of `column`, allowing for letter case and stray spaces, or None."""
    if column in values:
        return column
    return _spellings(tuple(values)).get(column.lower())


@functools.lru_cache(64)
def _spellings(names: tuple[str, ...]) -> dict[str, str]:
    """Return the first spelling of each name. It is cached since the rows of a file have the same names."""
    return {name.strip().lower(): name for name in reversed(names)}


@functools.lru_cache(64)
def _has_prob_columns(names: tuple[str, ...]) -> bool:
    return any(name.startswith("probs.") for name in names)


def _check_size(values: Mapping[str, Any]) -> None:
    try:
        # JSON takes at most six bytes for each byte of a string, so few rows need to be written out.
        size = 2
        for name, value in values.items():
            size += (
                6 * (len(name.encode()) + len(value.encode())) + 8 if type(value) is str else MAX_ROW_BYTES
            )
        if size > MAX_ROW_BYTES:
            size = len(_as_json(values).encode())
    except UnicodeEncodeError:
        raise DataError("the row holds a lone surrogate, half of a character. Remove it.") from None
    if size > MAX_ROW_BYTES:
        raise DataError(TOO_LARGE)


def _take_labels(
    remaining: dict[str, Any], source: Source, label_column: str | list[str] | None
) -> dict[str, Any]:
    """Remove the whole text's labels from the row and return them as record fields.

    Fields that must stay unset are None.
    """
    names = [label_column] if isinstance(label_column, str) else label_column or ["label", "labels"]
    present = [name for name in (find_column(remaining, column) for column in names) if name is not None]
    # A JSON row may leave out its label, so a single column is looked for in the whole file instead.
    if isinstance(label_column, list) and len(present) < len(names):
        missing = next(name for name in names if find_column(remaining, name) is None)
        raise DataError(f"there is no label column {missing!r}, only {', '.join(map(repr, remaining))}.")
    fields: dict[str, Any] = {"label": None, "labels": None}
    if isinstance(label_column, list):
        return fields | labels.from_columns(
            {label: remaining.pop(name) for label, name in zip(names, present, strict=True)}
        )
    # In a review or audit sheet, an empty cell is a row that nobody has answered, and not an empty list.
    is_review_sheet = source.label_separator and any(find_column(remaining, name) for name in _SHEET_COLUMNS)
    for name in present:
        is_unanswered = is_review_sheet and (remaining[name] is None or not str(remaining[name]).strip())
        try:
            cell_fields = labels.from_cell(remaining[name], None if is_unanswered else source.label_separator)
        except (TypeError, ValueError):
            if label_column:
                raise _unreadable_label(remaining[name], name) from None
            continue
        # A Parquet file of propray's has both columns, of which one is null.
        if remaining.pop(name) is not None or len(present) == 1:
            fields |= cell_fields
    return fields


def _unreadable_label(value: Any, name: str) -> DataError:
    path = None if isinstance(value, str) else path_to_a_string(value, name)
    remedy = f"To read one of its fields, give a path such as {path}" if path else "Give a name, or a list"
    return DataError(f"cannot read the label {value!r:.60}. {remedy}.")


def _is_unchanged(field: str, value: Any, parsed: Any) -> bool:
    """Return whether a record's field gives back the value that a column of the same name had."""
    if field in ("doc_id", "offset"):
        return str(parsed) == str(value)
    return field == "probs" or (list(parsed) if isinstance(parsed, tuple) else parsed) == value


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
