"""Lets code that holds `Record`s, such as gold and users' texts, work with tasks, which take tables."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from propray.record_columns import with_columns
from propray.records import FIELDS, SCORE_DIGITS, Record, Span, from_table, to_table
from propray.tasks.classification.column_tags import tags_in_cell

if TYPE_CHECKING:
    from propray.tasks.base import Encoded, Scores, Targets, Task


def as_table(
    records: Sequence[Record], tag_columns: Sequence[str] = (), columns: Sequence[pa.Field] = ()
) -> pa.Table:
    """Return the records' fields, `tag_columns` and `columns`. Others may hold any object, and stay out."""
    table = to_table(records, columns)
    tags = {
        column: pa.array(
            [tags_in_cell(record.columns, column, record.id) for record in records], pa.list_(pa.string())
        )
        for column in tag_columns
    }
    return with_columns(table, tags)


def encode_records(task: "Task", records: Sequence[Record], targets: "Targets" = "none") -> "Encoded":
    columns = () if targets == "none" else task.gold_columns
    return task.encode(as_table(records, task.settings.get("tag_columns", ()), columns), targets=targets)


def decode_records(task: "Task", scores: "Scores") -> list[Record]:
    """Return the records that were scored, with their predictions and without any other columns."""
    return from_table(with_columns(scores.rows.select(FIELDS), task.decode(scores)))


def with_predictions(records: Sequence[Record], predicted: pa.Table, names: Collection[str]) -> list[Record]:
    """Return the records with the named fields and columns of the table's rows, as far as it has those."""
    names, updated = [name for name in predicted.column_names if name in names], []
    for record, row in zip(records, from_table(predicted), strict=True):
        fields: dict[str, Any] = {name: getattr(row, name) for name in names if name in FIELDS}
        if fields.get("spans"):
            fields["spans"] = list(map(_with_short_score, fields["spans"]))
        columns = {name: row.columns[name] for name in names if name not in FIELDS}
        updated.append(replace(record, **fields, columns={**record.columns, **columns}))
    return updated


def _with_short_score(span: Span) -> Span:
    """Drop the digits that float32 has added to a tagger's rounded score."""
    return span if span.probs else replace(span, score=round(span.score or 0, SCORE_DIGITS))
