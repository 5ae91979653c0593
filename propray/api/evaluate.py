"""The `evaluate` command."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from propray import formats, metrics, progress
from propray.api.inputs import Data, source_of
from propray.errors import ConfigError, DataError, counted
from propray.formats.annotations.labels import (
    check_not_joined,
    find_joined_labels,
    normalise_labels,
    spelled_as_gold,
    unify_spelling,
)
from propray.formats.files.in_memory import is_table
from propray.formats.gold import LocatedRecord
from propray.formats.notes import Notes
from propray.gold.predictions import Kind, check_were_predicted, choose_predictions, kinds_in
from propray.gold.scores import as_number, has_score_column, read_scores, with_scores
from propray.recipe.data import Source
from propray.recipe.tasks import SCORE
from propray.records import Record, is_classified, span_labels

_Side = Source | list[Record]
"""The predictions or the gold: where to read them, or the records themselves."""


def evaluate(
    predicted: Data | Iterable[Record],
    gold: Data | Iterable[Record],
    *,
    metric: str | None = None,
    positive: str | None = None,
    model: str | None = None,
    format: str | None = None,
    text_column: str = "text",
    id_column: str = "id",
    offsets: str | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Score predictions against gold. Each is a path, a table in memory or a list of records.

    `model` picks one of several models that ran side by side. The keyword arguments after it are the gold's
    source keys, as in a recipe.
    `metric` defaults to `overlap` for spans, `f1` for the labels of texts and `spearman` for numeric scores.
    Returns its `score`. For spans and labels it also returns `precision`, `recall` and `f1` as fractions,
    and under `labels` those of each label. For numeric scores it returns `spearman` and `mae`.
    """
    options = {"format": format, "text_column": text_column, "id_column": id_column, "offsets": offsets}
    sides = _source_or_records(predicted), _source_or_records(gold, **options, **reading)
    predictions, gold_records = _read(*sides)
    kinds = [_kind_of(metric, gold_records)] if metric else kinds_in(gold_records)
    named = choose_predictions(predictions, gold_records, kinds, model)
    if named:
        kind, predictions = named
    elif not metric and _are_scores(predictions, gold_records):
        progress.note("The column `score` is taken for a regression model's. --metric chooses otherwise.")
        kind = "scores"
    else:
        kind = kinds[0] if metric or kinds[:1] == ["spans"] else "labels"
    check_were_predicted(predictions, gold_records, kind)
    if kind == "scores":
        return _evaluate_scores(predictions if named else sides[0], sides[1], metric or "spearman", positive)
    predictions, gold_records = _normalised(predictions, gold_records, _name_of_gold(sides[1]))
    metric = metric or (_default_span_metric(predictions, gold_records) if kind == "spans" else "f1")
    if not metrics.scores_whole_texts(metric, gold_records):
        if all(record.spans is None for record in gold_records):
            raise DataError(f"The gold holds no annotated rows for {metric}. Name a file with `spans`.")
        if predictions and all(record.spans is None for record in predictions):
            raise DataError(
                "The predictions have no `spans`. Name the output of `propray tag`, not its input."
            )
        return metrics.score(predictions, gold_records, metric)
    if not any(record.classes for record in gold_records):
        raise DataError(
            "The gold holds no annotated rows. Name a file with `spans` or `label`, or --label-column."
        )
    positive = metrics.positive_class_of_gold(gold_records, positive)
    if metric == "auc":
        metrics.labels.check_has_auc(metrics.pair_rows(predictions, gold_records), positive)
    return metrics.score(predictions, gold_records, metric, positive)


def read_predictions_and_gold(
    predicted: Data | Iterable[Record], gold: Data | Iterable[Record], model: str | None, **reading: Any
) -> tuple[list[Record], list[Record]]:
    """Return the predicted spans or labels and the gold as normalised records, reading any path or table."""
    sides = _source_or_records(predicted), _source_or_records(gold, **reading)
    predictions, gold_records = _read(*sides)
    kinds = kinds_in(gold_records)
    if named := choose_predictions(predictions, gold_records, kinds, model):
        kinds, predictions = [named[0]], named[1]
    if kinds:
        check_were_predicted(predictions, gold_records, kinds[0])
    return _normalised(predictions, gold_records, _name_of_gold(sides[1]))


def _kind_of(metric: str, gold: Sequence[Record]) -> Kind:
    if metric in metrics.scores.METRICS:
        return "scores"
    return "labels" if metrics.scores_whole_texts(metric, gold) else "spans"


def _default_span_metric(predicted: Sequence[Record], gold: Sequence[Record]) -> str:
    """Return `overlap`, unless a span classifier has only labelled the gold's own spans."""
    if not all(any(map(span_labels, records)) for records in (predicted, gold)):
        return "overlap"
    found, given = (
        {(record.text, span.start, span.end) for record in records for span in record.spans or ()}
        for records in (predicted, gold)
    )
    if found <= given and all(span.probs for record in predicted for span in record.spans or ()):
        progress.note("The spans are the gold's own, so `technique` scores their labels.")
        return "technique"
    progress.note("`overlap` ignores the spans' labels. typed-overlap, exact and technique score them.")
    return "overlap"


def _source_or_records(data: Any, **reading: Any) -> _Side:
    return source_of(data, **reading) if is_table(data) or isinstance(data, str | os.PathLike) else list(data)


def _name_of_gold(gold: _Side) -> str:
    return str(gold) if isinstance(gold, Source) else "The gold"


def _read(predicted: _Side, gold: _Side) -> tuple[list[Record], list[Record]]:
    gold = formats.read_scoring_gold(gold) if isinstance(gold, Source) else gold
    return formats.read_predictions(predicted) if isinstance(predicted, Source) else predicted, gold


def _are_scores(predicted: Sequence[Record], gold: Sequence[Record]) -> bool:
    """Return whether the predictions are a regression model's, and the gold has numbers to compare them to.

    Such a model passes its input's labels through, so labels that are just the gold's are no predictions.
    """
    if not has_score_column(predicted) or any(
        one.probs or one.spans is not None for one in (*predicted, *gold)
    ):
        return False
    labels = [record.label for record in gold]
    if any(map(is_classified, predicted)) and [record.label for record in predicted] != labels:
        return False
    if not any(map(is_classified, gold)) or f"input_{SCORE}" in predicted[0].columns:
        return has_score_column(gold)
    return len({as_number(label) for label in labels} - {None}) > 2


def _evaluate_scores(predicted: _Side, gold: _Side, metric: str, positive: str | None) -> dict[str, Any]:
    if positive is not None:
        raise ConfigError(f"--positive names a class, and {metric} scores numbers. Leave it out.")
    gold_records = _with_scores(gold, "The gold", "--label-column")
    predictions = _with_scores(predicted, "The predictions", None)
    figures = metrics.score(predictions, gold_records, metric)
    if figures["score"] is None:
        raise DataError("All the gold's scores are equal, so they have no ranks. Score by --metric mae.")
    return figures


def _with_scores(side: _Side, name: str, how_to_name: str | None) -> list[Record]:
    if isinstance(side, Source):
        return read_scores(side, how_to_name)
    notes = Notes()
    records = with_scores([LocatedRecord(f"{name}, row {record.id!r}", record) for record in side], notes)
    if not any(map(metrics.is_scored, records)):
        raise DataError(f"{name}: no record has a number in columns['score'].")
    notes.warn()
    return records


def _normalised(
    predictions: list[Record], gold_records: list[Record], name: str
) -> tuple[list[Record], list[Record]]:
    gold_records = normalise_labels(gold_records, name)
    # Predictions that have such a label show that it is one class.
    if not any(find_joined_labels(predictions)):
        check_not_joined(gold_records, name, None)
    # A ranking score can exceed 1, and a row that already has a label needs no normalising.
    if not all(record.probs and record.classes for record in predictions):
        predictions = normalise_labels(predictions, "Predictions")
    gold_records = unify_spelling([gold_records], name)[0]
    predictions = spelled_as_gold(predictions, gold_records)
    is_unlabelled = [bool(record.text) and not is_classified(record) for record in predictions]
    if any(is_unlabelled) and all(any(map(is_classified, side)) for side in (predictions, gold_records)):
        lacking = counted(sum(is_unlabelled), "row has", "rows have")
        progress.warn(f"{lacking} no predicted label, which counts as a prediction of none.")
        predictions = [
            metrics.with_empty_answer(record) if lacks_label else record
            for record, lacks_label in zip(predictions, is_unlabelled, strict=True)
        ]
    return predictions, gold_records
