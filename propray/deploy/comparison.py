"""Compares an export's predictions with its model's, and scores both on the gold that the run held out."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from propray import metrics, progress
from propray.formats.files import parquet
from propray.inference.model import Model
from propray.models.folder import read_description
from propray.paths import AnyPath
from propray.records import FIELDS, Record, Span
from propray.results.result import GOLD, PREDICTIONS

_MAX_GOLD_ROWS = 5000

Predict = Callable[[Record], Mapping[str, Any]]
"""An export's prediction for one record, in the form that `predict.py` gives."""


class HeldOut(NamedTuple):
    """The test gold of a run, or its dev gold if it has no test."""

    split: str
    records: list[Record]
    """All rows, or a random sample if there are very many."""
    total: int


def held_out_gold(model: AnyPath) -> HeldOut | None:
    """Return the gold of the run whose output holds this model folder, or None."""
    for split in ("test", "dev") if model.name == "model" else ():
        if (file := model.parent / PREDICTIONS / GOLD / f"{split}.parquet").is_file():
            records = parquet.records(file)
            sample = random.Random(0).sample(records, min(len(records), _MAX_GOLD_ROWS))
            return HeldOut(split, sample, len(records))
    return None


@dataclass(frozen=True)
class Comparison:
    """What a model, in fp32, and its export predict for the same rows."""

    expected: list[Record]
    found: list[Record]

    @classmethod
    def of(cls, model: Path, export: Predict, records: Sequence[Record]) -> "Comparison":
        expected, found = Model(model, "fp32", "cpu").predict(records), []
        with progress.bar("Checking the export", len(records), "rows") as update:
            for record in records:
                found.append(with_prediction(record, export(record)))
                update(len(found))
        return cls(expected, found)

    @property
    def differing(self) -> list[str]:
        """The texts whose spans or labels differ."""
        pairs = zip(self.expected, self.found, strict=True)
        return [left.text for left, right in pairs if _decisions(left) != _decisions(right)]

    @property
    def largest_error(self) -> float:
        """The largest difference between two probabilities or scores."""
        pairs = zip(map(_figures, self.expected), map(_figures, self.found), strict=True)
        errors = (abs(left[key] - right[key]) for left, right in pairs for key in left.keys() & right)
        return max(errors, default=0.0)

    @property
    def scale(self) -> float:
        """The size of the model's scores, which is 1 unless they are a regression's."""
        return max([1.0, *(abs(value) for record in self.expected for value in _figures(record).values())])

    def agreement(self) -> dict[str, Any]:
        rows = len(self.found)
        return {"rows": rows, "same_rows": rows - len(self.differing), "largest_error": self.largest_error}


def score_export(model: Path, export: Predict, gold: HeldOut) -> dict[str, Any]:
    """Return the export's `score` on the gold, the model's own, and how far the two agree."""
    comparison = Comparison.of(model, export, list(map(unlabelled, gold.records)))
    metric, positive = metrics.metric_and_positive(read_description(model)["settings"])
    return {
        "split": gold.split,
        "split_rows": gold.total,
        "metric": metric,
        "score": metrics.score(comparison.found, gold.records, metric, positive)["score"],
        "model_score": metrics.score(comparison.expected, gold.records, metric, positive)["score"],
        **comparison.agreement(),
    }


def unlabelled(record: Record) -> Record:
    return Record(record.id, record.text, record.doc_id, record.offset, record.lang)


def with_prediction(record: Record, prediction: Mapping[str, Any]) -> Record:
    fields = {name: value for name, value in prediction.items() if name in FIELDS}
    if "spans" in fields:
        fields["spans"] = [
            Span(span["start"], span["end"], span["label"], span["score"]) for span in fields["spans"]
        ]
    columns = {name: value for name, value in prediction.items() if name not in FIELDS}
    return Record(
        record.id, record.text, record.doc_id, record.offset, record.lang, **fields, columns=columns
    )


def _decisions(record: Record) -> tuple[list[Any], set[str]]:
    return [(span.start, span.end, span.label) for span in record.spans or ()], set(record.classes)


def _figures(record: Record) -> dict[Any, float]:
    return {
        **{(span.start, span.end, span.label): span.score or 0 for span in record.spans or ()},
        **{("probs", label): probability for label, probability in (record.probs or {}).items()},
        **{name: value for name, value in record.columns.items() if isinstance(value, float)},
    }
