"""The baseline of regression: ridge regression on the frozen encoder's embeddings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propray import metrics
from propray.nn.regressor import RIDGE_PENALTIES
from propray.recipe.tasks import SCORE
from propray.records import Record

_FOLDS = 5


def score_ridge(
    train: Sequence[Record],
    splits: Mapping[str, Sequence[Record]],
    embeddings: Mapping[str, np.ndarray],
    metric: str,
) -> dict[str, Any]:
    """Return the scores on each of the `splits`, or without any those of cross-validation on `train`.

    `embeddings` has those of each split, and of `train` under that name.
    """
    if splits:
        model = _fit(embeddings["train"], metrics.scores_of(train))
        predicted = {name: model.predict(embeddings[name]) for name in splits}
    else:
        splits = {"cross_validated": train}
        predicted = {"cross_validated": out_of_fold(train, embeddings["train"])}
    figures: dict[str, Any] = dict.fromkeys(("dev", "test", "cross_validated", "gold_auc"))
    for name, records in splits.items():
        pairs = zip(records, predicted[name].tolist(), strict=True)
        predictions = [replace(record, columns={SCORE: score}) for record, score in pairs]
        figures[name] = metrics.score(predictions, records, metric)
    return figures


def out_of_fold(records: Sequence[Record], embeddings: np.ndarray) -> np.ndarray:
    """Return each row's score from a model that did not learn from its document."""
    targets = metrics.scores_of(records)
    # Dealing out the documents in the order of their scores gives the folds nearly equal means.
    documents = dict.fromkeys(records[row].doc_id for row in targets.argsort(kind="stable"))
    fold_of = {document: rank % _FOLDS for rank, document in enumerate(documents)}
    folds, predicted = np.array([fold_of[record.doc_id] for record in records]), np.zeros(len(records))
    for held_out in (folds == fold for fold in np.unique(folds)):
        if (~held_out).sum() > 1:
            predicted[held_out] = _fit(embeddings[~held_out], targets[~held_out]).predict(
                embeddings[held_out]
            )
        else:
            predicted[held_out] = targets.mean()
    return predicted


def _fit(embeddings: np.ndarray, targets: np.ndarray) -> Any:
    from sklearn.linear_model import RidgeCV

    return RidgeCV(RIDGE_PENALTIES).fit(embeddings.astype(float), targets)
