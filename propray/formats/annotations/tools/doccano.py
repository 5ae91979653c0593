"""Reads and writes doccano's JSON Lines, whose offsets count UTF-16 units, as the browser does."""

from typing import Any

from propray.errors import DataError
from propray.formats.annotations.offsets import UNTYPED
from propray.formats.literals import as_list
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column, tokens_in
from propray.recipe.data import Source
from propray.records import Record, is_classified

_SPAN_COLUMNS = ("label", "entities", "labels", "annotations")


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
    if not row.get("Comments"):
        row.pop("Comments", None)
    if isinstance(row.get("data"), str) and not find_column(row, source.text_column):
        row[source.text_column] = row.pop("data")
    notes: tuple[str, ...] = ("relations are not read",) if row.pop("relations", None) else ()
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

    if record.spans is None and is_classified(record):
        return {**extras, "text": record.text, "label": list(record.classes)}
    spans = [
        [utf16_offset(span.start), utf16_offset(span.end), span.label or UNTYPED]
        for span in record.spans or ()
    ]
    return {**extras, "text": record.text, **({} if record.spans is None else {"label": spans})}
