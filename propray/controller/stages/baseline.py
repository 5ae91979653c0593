"""The baseline of a model for whole texts: logistic or ridge regression on the frozen encoder's embeddings.

It is what a user would write in ten lines, so a model that scores below it is a bad result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from propray import metrics
from propray.controller.plan.iteration import Iteration
from propray.controller.stages.evaluate import without_ranking_score
from propray.controller.stages.ridge import score_ridge
from propray.models.embedder import Embedder
from propray.models.runtime import Runtime
from propray.nn.precision import release_device_memory
from propray.records import Record
from propray.tasks import build_task
from propray.tasks.from_records import as_table, decode_records
from propray.text.hashing import stable_hash

_INVERSE_REGULARIZATION = 100
MAX_TRAINING_ROWS = 10_000
_FOLDS = 5


def score_baseline(
    planned: Iteration, train: Sequence[Record], splits: Mapping[str, Sequence[Record]], tune_on_dev: bool
) -> dict[str, Any]:
    """Fit the baseline to `train`, and return its scores on each of the `splits`.

    If there are no splits, it is scored by cross-validation on `train`. Unless it is tuned on dev, the AUC
    in that cross-validation is returned as `gold_auc`.
    """
    recipe, settings = planned.recipe, planned.settings
    task = build_task(
        recipe.task, recipe.model, {**settings, "tag_columns": [], "tags": [], "tagger_labels": []}
    )
    splits = {name: list(map(without_ranking_score, records)) for name, records in splits.items()}
    train = sorted(
        map(without_ranking_score, train), key=lambda record: stable_hash(record.text, 0, "baseline")
    )[:MAX_TRAINING_ROWS]
    embeddings = _embed_splits(planned, {"train": train, **splits})
    if recipe.task_info.scores_texts:
        return score_ridge(train, splits, embeddings, settings["metric"])
    truth = np.array([[label in record.classes for label in settings["labels"]] for record in train])
    has_splits, probabilities = bool(splits), {}
    if has_splits:
        predict = _Regression(embeddings["train"], truth, settings["independent"])
        probabilities = {name: predict(embeddings[name]) for name in splits}
    if not tune_on_dev:
        splits["cross_validated"] = train
        probabilities["cross_validated"] = _out_of_fold(train, embeddings["train"], truth, settings)
    scores = {
        name: task.scores_from(as_table(splits[name]), torch.from_numpy(probabilities[name]))
        for name in splits
    }
    if tune_on_dev:
        task = task.tuned_on(scores["dev"])
    metric, positive = metrics.metric_and_positive(settings)
    figures = {
        name: metrics.score(decode_records(task, scores[name]), splits[name], metric, positive)
        for name in splits
    }
    gold_auc = None if tune_on_dev else figures["cross_validated"]["auc"]
    if has_splits:
        figures.pop("cross_validated", None)
    return {"dev": None, "test": None, "cross_validated": None, **figures, "gold_auc": gold_auc}


def _embed_splits(planned: Iteration, splits: Mapping[str, Sequence[Record]]) -> dict[str, np.ndarray]:
    model, tag = planned.recipe.model, planned.recipe.tag
    runtime = Runtime.of(tag.precision, token_budget=tag.token_budget)
    embedder = Embedder(
        model.encoder,
        model.revision,
        runtime,
        max_tokens=model.max_tokens,
        long_text=planned.settings["long_text"],
    )
    embeddings = {
        name: embedder.embed(pa.array([record.text for record in records]))
        for name, records in splits.items()
    }
    # This may be the driver, which must not keep GPU memory that the next stage needs.
    del embedder
    release_device_memory()
    return embeddings


class _Regression:
    """Logistic regression over all labels, or one for each label if they are `independent`."""

    def __init__(self, embeddings: np.ndarray, truth: np.ndarray, independent: bool) -> None:
        from sklearn.linear_model import LogisticRegression

        self._shares = truth.mean(0)
        self._models = []
        """Each model, with the label that it decides on, or None if it chooses among all."""
        choices = enumerate(truth.T) if independent else [(None, truth.argmax(1))]
        for label, targets in choices:
            if len(np.unique(targets)) > 1:
                model = LogisticRegression(C=_INVERSE_REGULARIZATION, max_iter=1000)
                self._models.append((label, model.fit(embeddings, targets)))

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, labels). A label that all rows or none had keeps that share."""
        table = np.tile(self._shares, (len(embeddings), 1))
        for label, model in self._models:
            if label is None:
                table[:, model.classes_] = model.predict_proba(embeddings)
            else:
                table[:, label] = model.predict_proba(embeddings)[:, 1]
        return table


def _out_of_fold(
    records: Sequence[Record], embeddings: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any]
) -> np.ndarray:
    """Return each row's probabilities from a model that did not learn from its document."""
    by_class = sorted(records, key=lambda record: tuple(record.classes))
    documents = dict.fromkeys(record.doc_id for record in by_class)
    fold_of = {document: rank % _FOLDS for rank, document in enumerate(documents)}
    folds, table = np.array([fold_of[record.doc_id] for record in records]), np.zeros(truth.shape)
    for held_out in (folds == fold for fold in np.unique(folds)):
        if not held_out.all():
            predict = _Regression(embeddings[~held_out], truth[~held_out], settings["independent"])
            table[held_out] = predict(embeddings[held_out])
    return table
