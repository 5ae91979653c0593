"""Scores a saved model, and keeps what a report needs beyond the scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from propray import metrics
from propray.formats import parquet
from propray.inference.model import Model
from propray.models.base import LlmAccess
from propray.nn.precision import release_device_memory
from propray.paths import AnyPath
from propray.recipe.schema import Recipe
from propray.records import FIELDS, RANKING_SCORE, Record, from_table, is_classified, to_table
from propray.store.files import atomic_write, write_json

_SAMPLE_ROWS = 8

Splits = Mapping[str, list[Record]]


def predict(folder: AnyPath, recipe: Recipe, splits: Splits, llm: LlmAccess | None = None) -> Splits:
    """Load the model in `folder`, and return its predictions for each split."""
    tag, trusted = recipe.tag, recipe.method.trust_remote_code
    model = Model(folder, tag.precision, token_budget=tag.token_budget, trusted=trusted, llm=llm)
    predicted = {name: model.predict(map(without_ranking_score, records)) for name, records in splits.items()}
    # This may be the driver, which must not keep GPU memory that the next stage needs.
    del model
    release_device_memory()
    return predicted


def score_and_save(
    predicted: Splits, gold: Splits, settings: Mapping[str, Any], folder: AnyPath
) -> dict[str, Any]:
    """Write the predictions and each document's counts to `folder`, and return the scores, all by split."""
    metric, positive = metrics.metric_and_positive(settings)
    predicted = {
        name: list(map(_with_empty_answer, records, gold[name])) for name, records in predicted.items()
    }
    for name, records in predicted.items():
        write_records(records, folder / f"{name}.parquet")
    documents = {name: metrics.by_document(predicted[name], gold[name], metric, positive) for name in gold}
    write_json(folder / "documents.json", documents)
    return {name: metrics.score(predicted[name], gold[name], metric, positive) for name in gold}


def _with_empty_answer(predicted: Record, gold: Record) -> Record:
    """Let a row that a teacher set aside count as one in which nothing was found."""
    if gold.spans is not None:
        return predicted if predicted.spans is not None else replace(predicted, spans=())
    return predicted if is_classified(predicted) else replace(predicted, labels=(), probs={})


def write_records(records: Sequence[Record], path: AnyPath) -> None:
    """Write records to a Parquet file, with their ranking score but without the user's other columns."""
    ranked = isinstance(records[0].columns.get(RANKING_SCORE), float)
    with atomic_write(path) as draft:
        table = to_table(records, [pa.field(RANKING_SCORE, pa.float64())] if ranked else [])
        pq.write_table(table, draft, compression="zstd")


def sample_silver(shard: AnyPath) -> list[dict[str, Any]]:
    """Return the first rows of a silver shard that have a span or a label.

    The pool is ordered by a hash, so they are a fair sample.
    """
    records = from_table(parquet.table(shard).select(FIELDS))
    return [record.to_dict() for record in records if record.spans or is_classified(record)][:_SAMPLE_ROWS]


def without_ranking_score(record: Record) -> Record:
    """Drop the ranking score, which a gold record can have if it is a corrected prediction."""
    return replace(
        record, columns={name: value for name, value in record.columns.items() if name != RANKING_SCORE}
    )
