"""The task of labelling whole texts."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from propray.errors import ConfigError, DataError
from propray.formats.rows import find_column
from propray.formats.tools.reading import listed
from propray.metrics.labels import choose_positive_class
from propray.nn.classifier import Classifier
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks.base import Example
from propray.tasks.classification.base import Classification, EncodedItems, ItemScores, shared_settings
from propray.tasks.classification.decisions import with_text_labels, with_threshold
from propray.tasks.tokenizing import truncate_middle

_MAX_TAGS = 500


class TextClassification(Classification):
    soft_gold: ClassVar[bool] = True

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        model, multi_label = recipe.model, any(record.labels is not None for record in gold)
        settings = shared_settings(recipe, [record.classes for record in gold], multi_label)
        shares = dict(zip(settings["labels"], settings["shares"], strict=True))
        positive = None if multi_label else choose_positive_class(shares, model.positive)
        if multi_label and model.positive:
            raise ConfigError("model.positive is one of two classes, and the gold is multi-label. Remove it.")
        if not (multi_label or positive) and model.threshold != "auto":
            raise ConfigError("model.threshold is for two classes or for multi-label gold. Remove it.")
        tags = sorted({tag for record in gold for tag in _column_tags(record, model.tag_columns)})
        if len(tags) > _MAX_TAGS:
            raise DataError(
                f"model.tag_columns hold {len(tags):,} distinct tags, and the limit is {_MAX_TAGS}. "
                "Name columns of tags, not of words."
            )
        point = {"threshold": 0.5 if model.threshold == "auto" else model.threshold}
        return {
            **settings,
            "metric": ("f1" if positive else "macro-f1") if recipe.metric == "auto" else recipe.metric,
            "positive": positive,
            "long_text": model.long_text,
            "tag_columns": model.tag_columns,
            "tags": tags,
            "threshold_search": model.threshold if multi_label or positive else None,
            "operating_point": point if multi_label or positive else {},
        }

    def network(self, encoder: Any, dropout: float) -> Classifier:
        return Classifier(encoder, self._loss(), dropout, len(self._feature_tags))

    def encode(self, records: Sequence[Record]) -> EncodedItems:
        examples: list[Example] = []
        bounds, feature_tags = [0], self._feature_tags
        encodings = self._tokens.encode([record.text for record in records])
        for record, (ids, _) in zip(records, encodings, strict=True):
            extra = {}
            if feature_tags:
                tags = _column_tags(record, self.settings["tag_columns"])
                tags |= {span.label or "" for span in record.spans or ()}
                extra["features"] = np.array([tag in tags for tag in feature_tags], np.float32)
            examples += [{"input_ids": self._tokens.window(window), **extra} for window in self._windows(ids)]
            bounds.append(len(examples))
        return EncodedItems(records, examples, np.array(bounds), np.arange(len(records) + 1))

    def labels_of(self, record: Record) -> Sequence[str]:
        return record.classes

    def confident(self, records: Sequence[Record], confidence: float) -> list[Record]:
        def is_sure(probs: Mapping[str, float]) -> bool:
            if self.settings["independent"]:
                return all(max(p, 1 - p) >= confidence for p in probs.values())
            return max(probs.values()) >= confidence

        return [record for record in records if is_sure(record.probs or {})]

    def decode(self, scores: ItemScores, *, silver: bool = False) -> list[Record]:
        scored = zip(scores.records, scores.probabilities, strict=True)
        return [with_text_labels(record, probabilities, self.settings) for record, probabilities in scored]

    @staticmethod
    def needs_calibration(settings: dict[str, Any]) -> bool:
        return settings.get("threshold_search") == "auto"

    def calibrated(self, scores: ItemScores) -> Self:
        tuned = copy.copy(self)
        tuned.settings = dict(with_threshold(scores.records, scores.probabilities, self.settings))
        return tuned

    @property
    def _feature_tags(self) -> list[str]:
        """The one-hot inputs: the tags of the columns, then the labels of the tagger that runs first."""
        return [*self.settings["tags"], *self.settings.get("tagger_labels", ())]

    def _targets(self, record: Record, soft: bool) -> list[Mapping[str, float]]:
        return [record.probs if soft and record.probs else dict.fromkeys(record.classes, 1.0)]

    def _windows(self, ids: list[int]) -> list[list[int]]:
        room, policy = self._tokens.room, self.settings["long_text"]
        if len(ids) <= room or policy != "windows":
            return [ids[:room] if policy == "start" else truncate_middle(ids, room)]
        starts = np.linspace(0, len(ids) - room, math.ceil(len(ids) / room)).astype(int)
        return [ids[start : start + room] for start in starts]


def _column_tags(record: Record, columns: Sequence[str]) -> set[str]:
    """Return the record's tags as `column=tag`. A cell holds a list of tags, or tags between spaces."""
    tags = set()
    for column in columns:
        if (name := find_column(record.columns, column)) is None:
            raise DataError(f"The row {record.id!r} has no column {column!r}, which model.tag_columns names.")
        cell = record.columns[name]
        listed_tags = listed(cell)
        tags |= {
            f"{column}={tag}" for tag in (str(cell or "").split() if listed_tags is None else listed_tags)
        }
    return tags
