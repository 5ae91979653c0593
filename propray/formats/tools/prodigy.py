"""What Prodigy's `db-out` writes."""

from typing import Any

from propray.formats.offsets import UNTYPED
from propray.formats.tools.reading import Reading
from propray.recipe.schema import Source
from propray.records import Record


def read(row: dict[str, Any], source: Source) -> Reading | None:
    if row.get("answer") not in ("accept", "reject", "ignore") or not {"spans", "_input_hash"} & set(row):
        return None
    values = {
        name: value
        for name, value in row.items()
        if name[:1] != "_" and name not in ("tokens", "answer", "spans")
    }
    notes: tuple[str, ...] = ()
    if row["answer"] != "accept":
        notes = ("the task was rejected or ignored, so it is not gold",)
    elif row.get("_is_binary") or row.get("_view_id") == "ner":
        notes = ("a yes to one span says nothing of the rest of the text, so the task is not gold",)
    else:
        values["spans"] = row.get("spans") or []
    who = str(row.get("_annotator_id") or row.get("_session_id"))
    return Reading(
        values, notes, True, task=row.get("_input_hash"), annotator=who, rank=(row.get("_timestamp") or 0,)
    )


def to_row(record: Record, extras: dict[str, Any], predicted: bool) -> dict[str, Any]:
    row = {**extras, "text": record.text}
    if record.spans is not None:
        row["spans"] = [{**span.to_dict(), "label": span.label or UNTYPED} for span in record.spans]
        row.update({} if predicted else {"answer": "accept"})
    return row
