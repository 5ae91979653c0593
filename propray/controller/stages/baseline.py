"""The baseline of a model for whole texts: logistic or ridge regression on the frozen encoder's embeddings.

It is what a user would write in ten lines, so a model that scores below it is a bad result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from propray import metrics
from propray.arrays import bounds_of
from propray.controller.plan.iteration import Iteration
from propray.controller.stages.evaluate import without_ranking_score
from propray.models.embedder import Embedder
from propray.models.runtime import Runtime
from propray.nn.precision import release_device_memory
from propray.nn.regressor import RIDGE_PENALTIES
from propray.recipe.tasks import SCORE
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

    If there are no splits, it is scored by cross-validation on `train`. Unless a classifier is tuned on dev,
    its AUC in that cross-validation is returned as `gold_auc`.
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
    is_regression, has_splits, predicted = recipe.task_info.scores_texts, bool(splits), {}
    truth = np.array([[label in record.classes for label in settings["labels"]] for record in train])
    truth = metrics.scores_of(train)[:, None] if is_regression else truth
    if has_splits:
        rows = [embeddings[name] for name in splits]
        table = _fit_and_predict(embeddings["train"], truth, np.concatenate(rows), settings)
        predicted = dict(zip(splits, np.split(table, bounds_of(list(map(len, rows)))[1:-1]), strict=True))
    needs_auc = not (is_regression or tune_on_dev)
    if needs_auc or not has_splits:
        splits["cross_validated"] = train
        predicted["cross_validated"] = _out_of_fold(train, embeddings["train"], truth, settings)
    scores = {
        name: task.scores_from(as_table(splits[name]), torch.from_numpy(predicted[name])) for name in splits
    }
    if tune_on_dev:
        task = task.tuned_on(scores["dev"])
    metric, positive = metrics.metric_and_positive(settings)
    figures = {
        name: metrics.score(decode_records(task, scores[name]), splits[name], metric, positive)
        for name in splits
    }
    gold_auc = figures["cross_validated"]["auc"] if needs_auc else None
    if has_splits:
        figures.pop("cross_validated", None)
    return {"dev": None, "test": None, "cross_validated": None, **figures, "gold_auc": gold_auc}


def _embed_splits(planned: Iteration, splits: Mapping[str, Sequence[Record]]) -> dict[str, np.ndarray]:
    model, tag = planned.recipe.model, planned.recipe.tag
    runtime = Runtime(tag.precision, token_budget=tag.token_budget)
    reading = {"max_tokens": model.max_tokens, "long_text": planned.settings["long_text"]}
    embedder = Embedder(model.encoder, model.revision, runtime, **reading)
    embeddings = {
        name: embedder.embed(pa.array([record.text for record in records]))
        for name, records in splits.items()
    }
    # This may be the driver, which must not keep GPU memory that the next stage needs.
    del embedder
    release_device_memory()
    return embeddings


def _fit_and_predict(
    seen: np.ndarray, truth: np.ndarray, unseen: np.ndarray, settings: Mapping[str, Any]
) -> np.ndarray:
    """Fit the embeddings `seen` to their `truth` (rows, outputs), and return that table for the `unseen`.

    An output on which all rows agree keeps that value.
    """
    from sklearn.linear_model import LogisticRegression, RidgeCV

    model = LogisticRegression(C=_INVERSE_REGULARIZATION, max_iter=1000)
    table, varying = np.tile(truth.mean(0), (len(unseen), 1)), np.flatnonzero((truth != truth[0]).any(0))
    if not len(varying):
        return table
    if not settings["labels"]:
        table[:, 0] = RidgeCV(RIDGE_PENALTIES).fit(seen.astype(float), truth[:, 0]).predict(unseen)
    elif settings["independent"]:
        for label in varying:
            table[:, label] = model.fit(seen, truth[:, label]).predict_proba(unseen)[:, 1]
    else:
        model.fit(seen, truth.argmax(1))
        table[:, model.classes_] = model.predict_proba(unseen)
    return table


def _out_of_fold(
    records: Sequence[Record], embeddings: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any]
) -> np.ndarray:
    """Return each row's outputs from a model that did not learn from its document."""
    # Dealing out the documents in the order of their classes or scores makes the folds alike.
    ordered = sorted(
        records, key=lambda row: tuple(row.classes) if settings["labels"] else row.columns[SCORE]
    )
    documents = dict.fromkeys(record.doc_id for record in ordered)
    fold_of = {document: rank % _FOLDS for rank, document in enumerate(documents)}
    folds = np.array([fold_of[record.doc_id] for record in records])
    table = np.tile(truth.mean(0), (len(truth), 1))
    for held_out in (folds == fold for fold in np.unique(folds)):
        if not held_out.all():
            seen = ~held_out
            table[held_out] = _fit_and_predict(embeddings[seen], truth[seen], embeddings[held_out], settings)
    return table
