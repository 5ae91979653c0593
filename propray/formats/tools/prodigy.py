"""What Prodigy's `db-out` writes."""

from typing import Any

from propray.formats.offsets import UNTYPED
from propray.formats.tools.reading import Reading
from propray.recipe.data import Source
from propray.records import Record, is_classified

_KEYS = ("answer", "spans", "tokens", "accept", "options")
# In other interfaces, a task without spans does not say that the text has none.
_SPAN_VIEWS = (None, "ner_manual", "spans_manual", "blocks", "review", "relations")


def read(row: dict[str, Any], source: Source) -> Reading | None:
    own = {
        key: value for name, value in row.items() if (key := name.strip().lower()) in _KEYS or key[:1] == "_"
    }
    answer = str(own.get("answer")).lower()
    answered = "answer" in own and answer in ("accept", "reject", "ignore", "none")
    if "_input_hash" not in own and not (answered and {"spans", "accept"} & set(own)):
        return None
    values = {name: value for name, value in row.items() if name.strip().lower() not in own}
    notes: tuple[str, ...] = ()
    asked = values.get("label") if own.get("_view_id") == "classification" else None
    if answer != "accept" or own.get("_view_id") not in _SPAN_VIEWS:
        values = {f"input_{name}" if name in ("label", "labels") else name: v for name, v in values.items()}
    if asked and answer in ("accept", "reject"):
        values["label"] = "not-" * (answer == "reject") + str(values.pop("input_label"))
    elif answer != "accept":
        notes = ("the task was rejected, ignored or never answered, so it is not gold",)
    elif "accept" in own and not own.get("spans"):
        values["labels"] = own["accept"]
    elif str(own.get("_is_binary")).lower() == "true" or own.get("_view_id") not in _SPAN_VIEWS:
        notes = ("the task did not ask for all the spans of its text, so it is not gold",)
    else:
        values["spans"] = own.get("spans") or []
    who, when = str(own.get("_annotator_id") or own.get("_session_id")), str(own.get("_timestamp") or "")
    return Reading(
        values, notes, True, task=own.get("_input_hash"), annotator=who, rank=(when.zfill(30),), asked=asked
    )


def to_row(record: Record, extras: dict[str, Any], predicted: bool) -> dict[str, Any]:
    row = {**extras, "text": record.text}
    if record.spans is not None:
        row["spans"] = [{**span.to_dict(), "label": span.label or UNTYPED} for span in record.spans]
        row.update({"answer": None if predicted else "accept"})
    elif is_classified(record):
        row.update({"accept": list(record.classes), "answer": None if predicted else "accept"})
    return row
