"""Scores a saved model, and keeps what a report needs beyond the scores."""

import gc
from typing import Any

import torch

from propray import metrics
from propray.formats import parquet
from propray.inference.folder import read_description
from propray.inference.model import Model
from propray.paths import Place
from propray.recipe.schema import Tag
from propray.records import FIELDS, Record, from_table

_SAMPLE_ROWS = 8


def score(
    folder: Place, tag: Tag, trusted: bool, splits: dict[str, list[Record]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """By split, the scores and each document's part in them."""
    metric = read_description(folder)["settings"]["metric"]
    model = Model(folder, tag.precision, token_budget=tag.token_budget, trusted=trusted)
    scores, documents = {}, {}
    for name, gold in splits.items():
        predicted = model.predict(gold)
        scores[name] = metrics.score(predicted, gold, metric)
        documents[name] = metrics.by_document(predicted, gold, metric)
    # This may be the driver, which must not keep GPU memory that the next stage needs.
    del model
    gc.collect()
    torch.cuda.empty_cache()
    return scores, documents


def sample(shard: Place) -> list[dict[str, Any]]:
    """The first rows in which something is marked. The pool's order is a hash, so they are a fair sample."""
    records = from_table(parquet.table(shard).select(FIELDS))
    return [record.to_dict() for record in records if record.spans][:_SAMPLE_ROWS]
