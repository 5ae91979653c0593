"""Reads what was typed in a sheet's cells, and has a model fill in the empty ones."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from propray.annotate.filtering.condition import parse_condition
from propray.audit.question import Question
from propray.audit.sheet import KEEP, LABELS, NO, NO_LABEL, YES, Sheet, SheetRow
from propray.errors import ConfigError, DataError, first_few, suggest
from propray.formats.annotations.prob_columns import Predictions
from propray.formats.literals import as_list
from propray.metrics.scores import is_annotated
from propray.records import Record, to_table

if TYPE_CHECKING:
    from propray.inference.model import Model

_YES_OR_NO = dict.fromkeys((YES, "y", "true", "1"), YES) | dict.fromkeys((NO, "n", "false", "0"), NO)


def read_answer(row: SheetRow, question: Question) -> frozenset[str]:
    """Return the classes that an answered row names, or `yes` or `no`. A typing error is refused."""
    known: dict[str, str | None] = {NO_LABEL: None, **{_plain(label): label for label in question.labels}}
    known = {**_YES_OR_NO} if question.answer_column == KEEP else known
    listed = as_list(row.answer) if question.answer_column == LABELS else None
    classes = []
    for word in map(str, [row.answer] if listed is None else listed):
        if word not in question.labels and _plain(word) not in known:
            raise DataError(
                f"{row.place}: {word!r:.60} is no answer. {suggest(word, question.choices)} "
                "An empty cell counts as unanswered."
            )
        classes.append(word if word in question.labels else known[_plain(word)])
    return frozenset(filter(None, classes))


def check_can_answer(name: str, predictions: Predictions, question: Question) -> None:
    """Raise `ConfigError` unless the model with these predictions can answer the question."""
    labels = _labels_of(predictions)
    if question.answer_column != KEEP:
        if missing := [label for label in question.needed_labels if _plain(label) not in labels]:
            raise ConfigError(f"{name} cannot answer, since it does not label texts {first_few(missing)}.")
    elif not _says_yes_or_no(predictions):
        try:
            parse_condition(question.condition, predictions)
        except ConfigError:
            raise ConfigError(
                f"{name} cannot answer. Name a model whose labels are {YES} and {NO}, or one whose own "
                f"predictions can be tested for {question.condition}."
            ) from None


def answered_by_model(
    sheet: Sheet, question: Question, model: "Model", predictions: Predictions, name: str
) -> Sheet:
    """Return the sheet with the model's answers in its empty cells."""
    waiting = [row for row in sheet.rows if not row.answer]
    records = model.predict(
        [Record(row.id, row.text, lang=row.columns.get("lang") or None) for row in waiting]
    )
    cells = dict(zip((row.key for row in waiting), _cells(records, predictions, question), strict=True))
    rows = [
        replace(row, answer=cells[row.key], answered_by=name) if cells.get(row.key) else row
        for row in sheet.rows
    ]
    return replace(sheet, rows=rows)


def _cells(records: Sequence[Record], predictions: Predictions, question: Question) -> list[str]:
    if question.answer_column != KEEP:
        return [_label_cell(record, question) if is_annotated(record) else "" for record in records]
    if _says_yes_or_no(predictions):
        return [_YES_OR_NO.get(_plain(record.label or ""), "") for record in records]
    numbers = [
        pa.field(name, pa.float32())
        for name, one in predictions.items()
        if not one.labels and name != "spans"
    ]
    is_kept = parse_condition(question.condition, predictions).passes(to_table(records, numbers))
    return [
        (YES if kept else NO) if is_annotated(record) else ""
        for record, kept in zip(records, is_kept, strict=True)
    ]


def _label_cell(record: Record, question: Question) -> str:
    given = set(map(_plain, record.classes))
    labels = [label for label in question.labels if _plain(label) in given]
    if question.answer_column == LABELS:
        return json.dumps(labels, ensure_ascii=False)
    return next(iter([label for label in labels if label in question.needed_labels] or labels), NO_LABEL)


def _labels_of(predictions: Predictions) -> set[str]:
    return set(map(_plain, predictions["probs"].labels)) if "probs" in predictions else set()


def _says_yes_or_no(predictions: Predictions) -> bool:
    return {_YES_OR_NO.get(label) for label in _labels_of(predictions)} == {YES, NO}


def _plain(word: str) -> str:
    """Return the word without its case, and without the decimals that pandas gives a column with gaps."""
    word = word.strip().casefold()
    return word.removesuffix(".0") if word.removesuffix(".0").lstrip("-").isdigit() else word
