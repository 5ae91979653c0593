"""Lays out rows for a person to label in a spreadsheet.

The column that is read as gold is left empty, and the model's answer stands beside it under another name. So
a row that nobody has answered never becomes gold.
"""

import heapq
import json
from dataclasses import replace
from typing import Any

from propray.formats.rows import find_column, renamed_input_column
from propray.recipe.tasks import SCORE
from propray.records import Record
from propray.selection.uncertainty import labels_whole_text


def sheet_row(record: Record, answer_column: str) -> Record:
    """Return the record without annotations, and with an empty `answer_column` and any suggestions."""
    # Even an empty `suggested_label` tells the reader that an empty `label` is no answer.
    added = {answer_column: "", **({"suggested_label": ""} if answer_column == "label" else {})}
    added |= _suggestions(record)
    users_columns = {
        renamed_input_column(name, record.columns) if name.lower() in added else name: value
        for name, value in record.columns.items()
    }
    return replace(record, label=None, labels=None, probs=None, spans=None, columns=added | users_columns)


def without_score(record: Record, is_suggestion: bool) -> Record:
    """Rename the column `score`, which may be a regression model's and would read back as gold."""
    if (name := find_column(record.columns, SCORE)) is None:
        return record
    new_name = f"suggested_{SCORE}" if is_suggestion else renamed_input_column(name, record.columns)
    columns = {new_name if key == name else key: value for key, value in record.columns.items()}
    return replace(record, columns=columns)


def _suggestions(record: Record) -> dict[str, Any]:
    """Return the model's answer, written so that it can be copied into the answer's cell."""
    if record.probs and labels_whole_text(record):
        if record.label is None:
            return {"suggested_label": json.dumps(list(record.classes), ensure_ascii=False)}
        others = {label: prob for label, prob in record.probs.items() if label != record.label}
        second = heapq.nlargest(1, others, key=others.__getitem__)
        return {"suggested_label": record.label, "second_choice": "".join(second)}
    if record.spans is None:
        return {}
    spans = [
        {"text": record.text[span.start : span.end], **replace(span, score=None, probs=None).to_dict()}
        for span in record.spans
    ]
    return {"suggested_spans": json.dumps(spans, ensure_ascii=False)}
