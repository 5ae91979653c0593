"""The `evaluate` command."""

import os
from collections.abc import Iterable
from typing import Any

from propray import formats, metrics, progress
from propray.api.inputs import PathLike, source_of
from propray.errors import DataError
from propray.formats.labels import normalise_labels, unify_spelling
from propray.records import Record, span_labels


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

    `metric` is `overlap` for spans and `f1` for the labels of texts, unless given. Returns its `score`, and
    `precision`, `recall` and `f1`, all as fractions. `labels` has those of each label.
    """
    options = {"format": format, "text_column": text_column, "id_column": id_column, "offsets": offsets}
    found, wanted = read_scored(predicted, gold, **options, **reading)
    if not metric and all(any(span_labels(one) for one in side) for side in (found, wanted)):
        progress.note("`overlap` ignores the spans' labels. typed-overlap, exact and technique score them.")
    metric = metric or ("overlap" if any(record.spans is not None for record in wanted) else "f1")
    if not metrics.is_of_texts(metric, wanted):
        if all(record.spans is None for record in wanted):
            raise DataError(f"The gold holds no annotated rows for {metric}. Name a file with `spans`.")
        if found and all(record.spans is None for record in found):
            raise DataError(
                "The predictions have no `spans`. Name the output of `propray tag`, not its input."
            )
        return metrics.score(found, wanted, metric)
    if not any(record.classes for record in wanted):
        raise DataError(
            "The gold holds no annotated rows. Name a file with `spans` or `label`, or --label-column."
        )
    positive = metrics.positive_in(wanted, positive)
    if metric == "auc":
        metrics.labels.check_ranked(metrics.pair_rows(found, wanted), positive)
    return metrics.score(found, wanted, metric, positive)


def read_scored(
    predicted: PathLike | Iterable[Record], gold: PathLike | Iterable[Record], **reading: Any
) -> tuple[list[Record], list[Record]]:
    name = gold if isinstance(gold, str | os.PathLike) else "The gold"
    if isinstance(gold, str | os.PathLike):
        gold = formats.read_answers(source_of(gold, **reading))
    if isinstance(predicted, str | os.PathLike):
        predicted = formats.read_predictions(source_of(predicted))
    found, wanted = list(predicted), normalise_labels(list(gold), name)
    # A ranking score can pass 1, and a row that has a label needs no settling.
    found = (
        found
        if all(record.probs and record.classes for record in found)
        else normalise_labels(found, "Predictions")
    )
    return found, wanted if any(record.spans for record in wanted) else unify_spelling([wanted], name)[0]
