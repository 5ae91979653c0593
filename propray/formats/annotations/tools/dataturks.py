"""Reads Dataturks' JSON Lines, in which a span's end is its last character."""

from typing import Any

from propray.formats.parsed_row import ParsedRow
from propray.recipe.data import Source


def read(row: dict[str, Any], source: Source) -> ParsedRow | None:
    if "annotation" not in row or not isinstance(row.get("content"), str) or "spans" in row:
        return None
    entities = row.pop("annotation")
    if not isinstance(entities, list | None) or not all(
        isinstance(entity, dict) and "points" in entity for entity in entities or ()
    ):
        return None
    row.setdefault(source.text_column, row.pop("content"))
    if entities is None:
        return ParsedRow(row)
    spans = [
        {**point, "end": point["end"] + 1, "label": label}
        for entity in entities
        for label in ([entity["label"]] if isinstance(entity["label"], str) else entity["label"] or [None])
        for point in entity["points"]
    ]
    return ParsedRow({**row, "spans": spans}, by_hand=True)
