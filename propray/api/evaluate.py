"""The `evaluate` command."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from propray import formats, metrics, progress
from propray.api.inputs import PathLike, source_of
from propray.errors import DataError
from propray.formats.labels import normalise_labels, unify_spelling
from propray.records import Record, is_classified, span_labels


def evaluate(
    predicted: PathLike | Iterable[Record],
    gold: PathLike | Iterable[Record],
    *,
    metric: str | None = None,
    positive: str | None = None,
    format: str | None = None,
    text_column: str = "text",
    id_column: str = "id",
    offsets: str | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Score predictions. The keyword arguments after `positive` are the gold's source keys, as in a recipe.

    `metric` defaults to `overlap` for spans and `f1` for the labels of texts. Returns its `score`, and
    `precision`, `recall` and `f1`, all as fractions. `labels` has those of each label.
    """
    options = {"format": format, "text_column": text_column, "id_column": id_column, "offsets": offsets}
    predictions, gold_records = read_predictions_and_gold(predicted, gold, **options, **reading)
    if not metric and all(
        any(span_labels(record) for record in records) for records in (predictions, gold_records)
    ):
        progress.note("`overlap` ignores the spans' labels. typed-overlap, exact and technique score them.")
    metric = metric or ("overlap" if any(record.spans is not None for record in gold_records) else "f1")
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
    predicted: PathLike | Iterable[Record], gold: PathLike | Iterable[Record], **reading: Any
) -> tuple[list[Record], list[Record]]:
    """Return the predictions and the gold as records with normalised labels, reading any that is a path."""
    name = gold if isinstance(gold, str | os.PathLike) else "The gold"
    if isinstance(gold, str | os.PathLike):
        gold = formats.read_scoring_gold(source_of(gold, **reading))
    if isinstance(predicted, str | os.PathLike):
        predicted = formats.read_predictions(source_of(predicted))
    predictions, gold_records = list(predicted), normalise_labels(list(gold), name)
    # A ranking score can exceed 1, and a row that already has a label needs no normalising.
    if not all(record.probs and record.classes for record in predictions):
        predictions = normalise_labels(predictions, "Predictions")
    if not any(record.spans for record in gold_records):
        gold_records = unify_spelling([gold_records], name)[0]
    is_unlabelled = [bool(record.text) and not is_classified(record) for record in predictions]
    if any(is_unlabelled) and all(any(map(is_classified, side)) for side in (predictions, gold_records)):
        progress.warn(
            f"{sum(is_unlabelled):,} rows have no predicted label, and count as labelled with none."
        )
        predictions = [
            replace(record, labels=(), probs={}) if lacks_label else record
            for record, lacks_label in zip(predictions, is_unlabelled, strict=True)
        ]
    return predictions, gold_records
