"""Reads and writes doccano's JSON Lines, whose offsets count UTF-16 units, as the browser does."""

import json
from typing import Any

from propray.errors import DataError
from propray.formats.annotations.offsets import UNTYPED
from propray.formats.literals import as_list
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column, option_hint, tokens_in
from propray.recipe.data import Source
from propray.records import Record, has_spans_or_labels

_SPAN_COLUMNS = ("label", "entities", "labels", "annotations")
_SUGGESTED = "propray_suggested"
"""The key under which a task keeps what a model suggested. doccano exports such keys as it got them."""
_IF_APPROVED = f"if you exported only approved documents, {option_hint('unedited', 'gold')}"
_UNEDITED = (
    f"the task is empty or as the model suggested it, so it may be unread and is not gold; {_IF_APPROVED}"
)
_EMPTY = (
    f"a text without labels is read as nothing found, but doccano exports unread texts so; {_IF_APPROVED}"
)


def read_suggested(row: dict[str, Any], source: Source) -> ParsedRow | None:
    """Read a task that went out with a model's suggestions. It is gold only if someone has edited it."""
    if (suggested := as_list(row.pop(_SUGGESTED, None))) is None:
        return None
    cells = [row[name] for name in ("label", "entities", "cats") if row.get(name)]
    # A CSV export joins a text's labels with #.
    answer = _as_set([item for cell in cells for item in as_list(cell) or cell.split("#")])
    if source.unedited == "gold" or (answer and answer != _as_set(suggested)):
        return read(dict(row), source) or ParsedRow(row, task=row.get("id"))
    values = {name: value for name, value in row.items() if name not in (*_SPAN_COLUMNS, "cats", "probs")}
    return ParsedRow(values, (_UNEDITED,), by_hand=True, task=row.get("id"))


def _as_set(items: list[Any]) -> set[str]:
    """Return labels or spans in one form, whichever kind of project exported them."""
    keys = ("start_offset", "end_offset", "label")
    return {str([item[key] for key in keys] if isinstance(item, dict) else item) for item in items}


def read(row: dict[str, Any], source: Source) -> ParsedRow | None:
    has_text = bool(row.get(find_column(row, source.text_column) or ""))
    if find_column(row, "spans") or (tokens_in(row) and not has_text):
        return None
    columns = {
        name: items
        for key in _SPAN_COLUMNS
        if (name := find_column(row, key)) and (items := as_list(row[name])) is not None
    }
    columns = {
        name: items for name, items in columns.items() if all(isinstance(item, list | dict) for item in items)
    }
    if not columns:
        return None
    name = max(columns, key=lambda column: len(columns[column]))
    # Older exports name the annotator in each span.
    users = [str(item.get("user")) if isinstance(item, dict) else "None" for item in columns[name]]
    user = source.annotator if source.annotator and set(users) - {"None"} else next(reversed(users), None)
    spans = [_span(item) for item, author in zip(columns[name], users, strict=True) if author == user]
    del row[name]
    may_be_unread = not spans and "Comments" in row and source.unedited != "gold"
    if not row.get("Comments"):
        row.pop("Comments", None)
    if isinstance(row.get("data"), str) and not find_column(row, source.text_column):
        row[source.text_column] = row.pop("data")
    notes: tuple[str, ...] = ("relations are not read",) if row.pop("relations", None) else ()
    if may_be_unread:
        notes += (_EMPTY,)
    if len(set(users)) > 1:
        notes += ("of several annotators, one is read; see --annotator",)
    # Scripts write `entities` as well, with code point offsets under `start` and `end`.
    from_doccano = name == "label" or any(
        "start_offset" in item for item in columns[name] if isinstance(item, dict)
    )
    # Each annotator's file lists every text, even unopened ones, so a version with spans ranks higher.
    return ParsedRow(
        {**row, "spans": spans},
        notes,
        True,
        "utf16" if from_doccano else "codepoints",
        row.get("id"),
        annotator=user if user in users and user != "None" else None,
        rank=("found" if spans else "",),
    )


def _span(item: Any) -> Any:
    if isinstance(item, list):
        return item
    if isinstance(item.get("label"), int):
        raise DataError(
            'the labels are numbers. Export from doccano with their names, as "JSONL (Text label)".'
        )
    return {"start": item.get("start_offset"), "end": item.get("end_offset"), **item}


def to_row(record: Record, extras: dict[str, Any], predicted: bool) -> dict[str, Any]:
    def utf16_offset(position: int) -> int:
        return len(record.text[:position].encode("utf-16-le")) // 2

    spans = [
        [utf16_offset(span.start), utf16_offset(span.end), span.label or UNTYPED]
        for span in record.spans or ()
    ]
    label = list(record.classes) if record.spans is None else spans
    row = {**extras, "text": record.text} | ({"label": label} if has_spans_or_labels(record) else {})
    return row | ({_SUGGESTED: json.dumps(label, ensure_ascii=False)} if predicted else {})
