"""The task of labelling whole texts."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch

from propray.errors import ConfigError, DataError
from propray.formats.rows import find_column
from propray.formats.tools.reading import listed
from propray.metrics.labels import choose_positive_class
from propray.nn.classifier import Classifier
from propray.nn.cosine import CosineClassifier
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks.base import Example, IndexedExamples
from propray.tasks.batching import default_budget, sorted_batches
from propray.tasks.classification.base import Classification, EncodedItems, ItemScores, shared_settings
from propray.tasks.classification.decisions import with_text_labels, with_threshold
from propray.tasks.tokenizing import truncate_middle

_MAX_TAGS = 500
_EXAMPLES_PER_CLASS_MEAN = 32
_MAX_EXAMPLES_SEARCHED = 50_000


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

    def network(self, encoder: Any, dropout: float) -> Classifier | CosineClassifier:
        if self.settings["head"] == "cosine":
            return CosineClassifier(encoder, self._loss(), len(self._feature_tags))
        return Classifier(encoder, self._loss(), dropout, len(self._feature_tags))

    @torch.no_grad()
    def initialize_head(self, network: Any, gold: IndexedExamples, device: torch.device) -> None:
        if not isinstance(network, CosineClassifier) or not len(gold):
            return
        network.eval()
        examples, pooled, targets = _some_of_each_class(gold, len(self._labels)), [], []
        for indices in sorted_batches(examples, default_budget(device)):
            batch = self.collate([examples[index] for index in indices])
            pooled.append(network.pool(batch["input_ids"].to(device), batch["attention_mask"].to(device)))
            targets.append(batch["targets"].to(device))
        network.start_at_class_means(torch.cat(pooled), torch.cat(targets))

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


def _some_of_each_class(gold: IndexedExamples, labels: int) -> list[Example]:
    """Return a few dozen examples of each label, and as many without any label, chosen at random."""
    examples, counts = [], np.zeros(labels + 1)
    searched = np.random.default_rng(0).choice(len(gold), min(len(gold), _MAX_EXAMPLES_SEARCHED), False)
    for index in searched.tolist():
        example = gold[index]
        has_label = example["targets"] >= 0.5
        classes = np.append(has_label, not has_label.any())
        if (counts[classes] < _EXAMPLES_PER_CLASS_MEAN).any():
            examples.append(example)
            counts += classes
    return examples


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
