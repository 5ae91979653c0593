"""Tells what a model predicted from the annotations that only passed through it.

A model leaves the fields that it does not write as they were, and named models leave all of them. So the
output for a gold file holds the gold itself beside the predictions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from propray import progress
from propray.errors import ConfigError, DataError, suggest
from propray.formats.annotations import labels
from propray.formats.annotations.offsets import parse_spans
from propray.formats.annotations.prob_columns import gathered
from propray.formats.literals import as_list
from propray.formats.rows import find_column
from propray.gold.scores import as_number, has_score_column
from propray.recipe.tasks import SCORE
from propray.records import RANKING_SCORE, Record, is_classified

Kind = Literal["spans", "labels", "scores"]
_KINDS: tuple[Kind, ...] = ("spans", "labels", "scores")
_SUFFIXES = {"spans": ("spans",), "labels": ("label", "labels"), "scores": (SCORE,)}
_NOT_MODELS = ("input", "suggested", "ranking")


def kinds_in(gold: Sequence[Record]) -> list[Kind]:
    """Return the kinds of annotation that the gold has."""
    return [kind for kind in _KINDS if any(_answers(record, kind) for record in gold)]


def choose_predictions(
    rows: list[Record], gold: Sequence[Record], kinds: Sequence[Kind], model: str | None
) -> tuple[Kind, list[Record]] | None:
    """Return a named model's predictions as records of their own, or None if the rows' fields are to be used.

    The model is `model`, or else the only one that predicts the first of `kinds` that anything predicts.
    """
    names = {kind: _named_models(rows, kind) for kind in kinds}
    for kind in kinds:
        if model in names[kind]:
            return kind, [_of_model(row, str(model), kind) for row in rows]
        if model is not None:
            continue
        found = _added_models(rows, gold, kind)
        has_own = any(_answers(row, kind) for row in rows) and not _copies_gold(rows, gold, kind)
        if has_own and (not found or any(_is_from_model(row, kind) for row in rows)):
            return None
        if len(found) > 1:
            raise ConfigError(f"There are {kind} of the models {', '.join(found)}. Name one with --model.")
        if found:
            progress.note(f"The {kind} of the model {found[0]} are scored.")
            return kind, [_of_model(row, found[0], kind) for row in rows]
    if model is not None:
        known = [name for group in names.values() for name in group]
        raise ConfigError(
            f"There are no {' or '.join(kinds)} of a model named {model}. "
            + (suggest(model, known) if known else "--model takes a NAME of `tag --model NAME=MODEL`.")
        )
    return None


def check_were_predicted(rows: Sequence[Record], gold: Sequence[Record], kind: Kind) -> None:
    """Raise `DataError` if the rows' `kind` is just the gold's, and a model has predicted something else."""
    if not _copies_gold(rows, gold, kind):
        return
    for other in (other for other in _KINDS if other != kind):
        is_predicted = any(_is_from_model(row, other) for row in rows) and not _copies_gold(rows, gold, other)
        # A tagger may have found nothing.
        is_predicted |= other == "spans" and other in kinds_in(rows) and other not in kinds_in(gold)
        if is_predicted or _added_models(rows, gold, other):
            raise DataError(
                f"The predictions' {kind} are the gold's own, and what the model added are {other}. Score "
                f"those with --metric, or name the output of a model that predicts {kind}. If the {kind} "
                f"are a model's after all, remove the columns of the {other}."
            )


def _answers(record: Record, kind: Kind) -> list[Any]:
    """Return the record's annotations of this kind. A score may stand in its own column or be the label."""
    if kind == "spans":
        spans = {(span.start, span.end, span.label, _rounded(span.score)) for span in record.spans or ()}
        return [] if record.spans is None else [frozenset(spans)]
    probs = frozenset((label, _rounded(p)) for label, p in (record.probs or {}).items())
    if kind == "labels":
        return [(frozenset(record.classes), probs)] if is_classified(record) or probs else []
    cells = record.columns.get(find_column(record.columns, SCORE) or SCORE), record.label
    score, label = map(as_number, cells)
    return [answer for answer in ((score, frozenset()), (label, probs)) if answer[0] is not None]


def _rounded(number: float | None) -> float | None:
    """Drop the digits that a passage through float32 changes."""
    return number and round(number, 4)


def _copies_gold(rows: Sequence[Record], gold: Sequence[Record], kind: Kind) -> bool:
    """Return whether each row with a text of the gold has its annotation, probabilities and scores too."""
    answers: dict[str, set[Any]] = {}
    for record in gold:
        if record.text and (found := _answers(record, kind)):
            answers.setdefault(record.text, set()).update(found)
    shared = [(own[0], row.text) for row in rows if row.text in answers and (own := _answers(row, kind))]
    return bool(shared) and all(answer in answers[text] for answer, text in shared)


def _is_from_model(row: Record, kind: Kind) -> bool:
    if kind == "spans":
        return any(span.score is not None for span in row.spans or ()) or "input_spans" in row.columns
    return bool(row.probs) if kind == "labels" else has_score_column([row])


def _named_models(rows: Sequence[Record], kind: Kind) -> list[str]:
    """Return each NAME whose columns, such as `NAME_label` and `NAME_probs`, hold this kind."""
    columns = dict.fromkeys(column for row in rows for column in row.columns)
    stems = {column.partition(".")[0] for column in columns}
    names = []
    for column in columns:
        name, _, suffix = column.rpartition("_")
        if suffix not in _SUFFIXES[kind] or not name or name.startswith("input_"):
            continue
        if name in _NOT_MODELS or (name.endswith("_ranking") and kind == "scores"):
            continue
        if kind == "spans" and all(as_list(row.columns.get(column)) is None for row in rows):
            continue
        if kind != "labels" or f"{name}_probs" in stems:
            names.append(name)
    return list(dict.fromkeys(names))


def _added_models(rows: Sequence[Record], gold: Sequence[Record], kind: Kind) -> list[str]:
    """Return the named models without the gold's own columns, such as `quality_score`, that look like one."""
    own = [] if kind == "labels" else _named_models(gold, kind)
    return [name for name in _named_models(rows, kind) if name not in own]


def _of_model(row: Record, name: str, kind: Kind) -> Record:
    """Return the row as if this model alone had tagged it."""
    prefix = f"{name}_"
    own = {key.removeprefix(prefix): value for key, value in row.columns.items() if key.startswith(prefix)}
    columns = {
        key: value for key, value in row.columns.items() if key.strip().lower() not in (SCORE, RANKING_SCORE)
    }
    row = replace(row, label=None, labels=None, probs=None, spans=None, columns=columns)
    if kind == "scores":
        return replace(row, columns=columns | {SCORE: own.get(SCORE)})
    try:
        if kind == "spans":
            return replace(row, spans=parse_spans(own.get("spans"), row.text, "codepoints"))
        probs = gathered(own).get("probs")
        return replace(
            row,
            label=None if own.get("label") is None else str(own["label"]),
            labels=as_list(own.get("labels")),
            probs=probs and labels.probabilities(probs),
            columns=columns | {RANKING_SCORE: as_number(own.get(RANKING_SCORE))},
        )
    except (DataError, TypeError, ValueError) as error:
        raise DataError(f"The row {row.id!r} has no readable {kind} of the model {name}: {error}") from None
