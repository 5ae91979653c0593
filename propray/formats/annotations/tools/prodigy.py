"""Reads and writes tasks in the format of Prodigy's `db-out`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from propray.formats.annotations.offsets import UNTYPED
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column, option_hint
from propray.recipe.data import Source
from propray.records import Record, is_classified

_KEYS = ("answer", "spans", "tokens", "accept", "options")
_OWN_KEYS = {"_input_hash", "_task_hash", "_view_id"}
_ANSWERS = ("accept", "reject", "ignore")
# In other interfaces, a task without spans does not say that the text has none.
_SPAN_VIEWS = (None, "ner_manual", "spans_manual", "blocks", "review", "relations")


def read(row: dict[str, Any], source: Source) -> ParsedRow | None:
    task = {
        key: value for name, value in row.items() if (key := name.strip().lower()) in _KEYS or key[:1] == "_"
    }
    answer = str(task.get("answer")).lower()
    answered = "answer" in task and answer in (*_ANSWERS, "none")
    label = row.get(find_column(row, "label") or "")
    is_verdict = isinstance(label, str) and answer in _ANSWERS and not _OWN_KEYS.isdisjoint(task)
    if "_input_hash" not in task and not (is_verdict or (answered and {"spans", "accept"} & set(task))):
        return None
    values = {
        "label" if name.strip().lower() == "label" else name: value
        for name, value in row.items()
        if name.strip().lower() not in task
    }
    notes: tuple[str, ...] = ()
    view = task.get("_view_id")
    # A label with nothing to mark or to choose is a question that takes yes or no.
    offers_nothing = all(task.get(key) is None for key in ("spans", "options", "accept"))
    is_question = view == "classification" or (is_verdict and offers_nothing and view not in _SPAN_VIEWS[1:])
    asked = str(label).strip() if is_question and label else None
    if answer != "accept" or task.get("_view_id") not in _SPAN_VIEWS:
        values = {
            f"input_{name}" if name in ("label", "labels") else name: value for name, value in values.items()
        }
    if asked and answer in ("accept", "reject"):
        values.pop("input_label", None)
        values["label"] = f"not-{asked}" if answer == "reject" else asked
    elif answer != "accept":
        notes = ("the task was rejected, ignored or never answered, so it is not gold",)
    elif "accept" in task and not task.get("spans"):
        values["labels"] = task["accept"]
    elif str(task.get("_is_binary")).lower() == "true" or task.get("_view_id") not in _SPAN_VIEWS:
        notes = ("the task did not ask for all the spans of its text, so it is not gold",)
    else:
        values["spans"] = task.get("spans") or []
    annotator = str(task.get("_annotator_id") or task.get("_session_id"))
    timestamp = str(task.get("_timestamp") or "")
    return ParsedRow(
        values,
        notes,
        True,
        task=task.get("_input_hash"),
        annotator=annotator,
        rank=(timestamp.zfill(30),),
        asked=asked,
        is_yes_or_no=view == "classification" or answer == "reject",
    )


def with_verdicts(records: Sequence[Record]) -> tuple[list[Record], str | None]:
    """Apply the column `answer` to rows without Prodigy's own keys, and return a note if it rejects any.

    Its answers are verdicts only if every row has one, and all are about the same label.
    """
    answers = [
        str(record.columns.get(find_column(record.columns, "answer") or "")).lower() for record in records
    ]
    if not any(record.label and answer == "reject" for record, answer in zip(records, answers, strict=True)):
        return list(records), None
    hint = option_hint("label_column", "label")
    label, *others = {record.label for record in records}
    if others or not set(answers) <= set(_ANSWERS):
        return list(records), f"rows whose answer is reject keep their label; if that is meant, {hint}"
    classes = {"accept": label, "reject": f"not-{label}", "ignore": None}
    return (
        [replace(record, label=classes[answer]) for record, answer in zip(records, answers, strict=True)],
        f"the column answer is read as yes or no to {label}; to leave it unread, {hint}",
    )


def to_row(record: Record, extras: dict[str, Any], predicted: bool) -> dict[str, Any]:
    row = {**extras, "text": record.text}
    if record.spans is not None:
        row["spans"] = [{**span.to_dict(), "label": span.label or UNTYPED} for span in record.spans]
        row.update({"answer": None if predicted else "accept"})
    elif is_classified(record):
        row.update({"accept": list(record.classes), "answer": None if predicted else "accept"})
    return row
