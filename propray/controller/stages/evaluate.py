"""Scores a saved model, and keeps what a report needs beyond the scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from propray import metrics
from propray.errors import DataError
from propray.formats.files import parquet
from propray.inference.model import Model
from propray.models.base import LlmAccess
from propray.nn.precision import release_device_memory
from propray.paths import AnyPath
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
from propray.records import CONFIDENCE, FIELDS, RANKING_SCORE, Record, from_table, is_classified, to_table
from propray.results.samples import ends_by_class
from propray.store.files import atomic_write, write_json

_SEARCHED_ROWS = 2000
_SEARCHED_SHARDS = 20
_KEPT_CHARACTERS = 300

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
    predicted = {name: _answers(records, gold[name]) for name, records in predicted.items()}
    for name, records in predicted.items():
        write_records(records, folder / f"{name}.parquet")
    documents = {name: metrics.by_document(predicted[name], gold[name], metric, positive) for name in gold}
    write_json(folder / "documents.json", documents)
    return {name: metrics.score(predicted[name], gold[name], metric, positive) for name in gold}


def _answers(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Record]:
    """Return the predictions to score. A row that was set aside gets an empty one, or the mean score."""
    if not metrics.is_scored(gold[0]):
        pairs = zip(predicted, gold, strict=True)
        return [metrics.with_empty_answer(record, spans=truth.spans is not None) for record, truth in pairs]
    if not (scored := list(filter(metrics.is_scored, predicted))):
        raise DataError(
            "The language model gave no usable score for any gold row. `propray check` shows its prompt."
        )
    mean = {SCORE: float(metrics.scores_of(scored).mean())}
    return [
        one if metrics.is_scored(one) else replace(one, columns={**one.columns, **mean}) for one in predicted
    ]


def write_records(records: Sequence[Record], path: AnyPath) -> None:
    """Write records to a Parquet file, with their scores but without the user's other columns."""
    columns = [
        name for name in (RANKING_SCORE, CONFIDENCE) if isinstance(records[0].columns.get(name), float)
    ]
    columns = [SCORE] if metrics.is_scored(records[0]) else columns
    with atomic_write(path) as draft:
        table = to_table(records, [pa.field(name, pa.float64()) for name in columns])
        parquet.write_table(table, draft)


def read_silver(shard: AnyPath, rows: int | None = None) -> list[Record]:
    """Read a silver shard's first `rows` with their predictions, without what only a student needs."""
    table = parquet.table(shard).slice(0, rows)
    wanted = (*FIELDS, SCORE, CONFIDENCE)
    return from_table(table.select([name for name in table.column_names if name in wanted]))


def sample_silver(shards: Sequence[AnyPath]) -> list[dict[str, Any]]:
    """Return the surest and the borderline rows of each class among the first rows of the silver."""
    records: list[Record] = []
    for shard in shards[:_SEARCHED_SHARDS]:
        if len(records) < _SEARCHED_ROWS:
            records += read_silver(shard, _SEARCHED_ROWS - len(records))
    samples = (sample for ends in ends_by_class(records).values() for end in ends for sample in end)
    return [
        _abridged(record).to_dict() for record in {id(one.record): one.record for one in samples}.values()
    ]


def _abridged(record: Record) -> Record:
    """Drop what a report does not show of a row."""
    if record.spans and not is_classified(record):
        return replace(record, spans=[replace(span, probs=None) for span in record.spans])
    probs = record.probs and {
        label: p for label, p in record.probs.items() if label in record.classes or len(record.probs) == 2
    }
    return replace(record, text=record.text[:_KEPT_CHARACTERS], probs=probs, spans=None)


def without_ranking_score(record: Record) -> Record:
    """Drop the ranking score, which a gold record can have if it is a corrected prediction."""
    return replace(
        record, columns={name: value for name, value in record.columns.items() if name != RANKING_SCORE}
    )
