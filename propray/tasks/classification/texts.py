"""The task of labelling whole texts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch

from propray.arrays import Ragged, flatten_lists, row_of_each
from propray.errors import ConfigError, DataError
from propray.metrics.labels import choose_positive_class
from propray.nn.classifier import Classifier
from propray.nn.cosine import CosineClassifier
from propray.nn.familiarity import Familiarity
from propray.nn.pooled import PooledNetwork
from propray.nn.pooling import Pooling
from propray.recipe.schema import Recipe
from propray.record_columns import label_indices, probs_from_arrow
from propray.records import FIELDS, Record
from propray.tasks.base import IndexedExamples, Targets
from propray.tasks.batching import Outputs, by_example, run_examples
from propray.tasks.classification import calibration
from propray.tasks.classification.base import Classification, EncodedItems, ItemScores, shared_settings
from propray.tasks.classification.column_tags import column_tags
from propray.tasks.classification.decisions import text_label_columns, with_threshold
from propray.tasks.classification.long_texts import choose_long_text, encode_texts, join_windows

_MAX_TAGS = 500
_MARGIN_PER_LOG_ODDS = 0.45
_ROWS_THAT_HALVE_A_MARGIN = 100


class TextClassification(Classification):
    gold_targets: ClassVar[Targets] = "soft"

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
        tags = sorted(
            {tag for record in gold for tag in column_tags(record.columns, model.tag_columns, record.id)}
        )
        if len(tags) > _MAX_TAGS:
            raise DataError(
                f"model.tag_columns hold {len(tags):,} distinct tags, and the limit is {_MAX_TAGS}. "
                "Name columns of tags, not of words."
            )
        has_own_rule = model.threshold != "auto" or recipe.train.class_weights != "none"
        if multi_label and recipe.format > 1 and not has_own_rule and not recipe.method.teacher:
            settings["margins"] = [_margin(share, len(gold)) for share in settings["shares"]]
        point = {"threshold": 0.5 if model.threshold == "auto" else model.threshold}
        return {
            **settings,
            "metric": ("f1" if positive else "macro-f1") if recipe.metric == "auto" else recipe.metric,
            "positive": positive,
            "long_text": choose_long_text(recipe, gold, {**settings, "positive": positive}),
            "tag_columns": model.tag_columns,
            "tags": tags,
            "threshold_search": model.threshold if multi_label or positive else None,
            "operating_point": point if multi_label or positive else {},
        }

    def network(self, encoder: Any, dropout: float, pooling: Pooling | None = None) -> PooledNetwork:
        network: PooledNetwork
        if self.settings["head"] == "cosine":
            network = CosineClassifier(encoder, self._loss(), len(self._feature_tags), pooling)
        else:
            network = Classifier(encoder, self._loss(), dropout, len(self._feature_tags), pooling=pooling)
        if "confidence" in self.settings:
            network.familiarity = Familiarity(network.width, len(self._labels), self.settings["independent"])
        return network

    def calibrate(
        self, network: Any, sources: Sequence[IndexedExamples], dev: EncodedItems, device: torch.device
    ) -> None:
        truth = self._targets(dev.rows, soft=False) > 0
        self.settings = calibration.calibrate(
            network, self.settings, sources, dev, truth, self._tokens, device
        )

    def scores(
        self, network: Any, encoded: EncodedItems, outputs: Outputs, *, silver: bool = False
    ) -> ItemScores:
        if "confidence" not in self.settings or not len(encoded.rows):
            return super().scores(network, encoded, outputs, silver=silver)
        values, order = outputs
        scores = super().scores(network, encoded, Outputs(values[:, :-1], order), silver=silver)
        windows = by_example(Outputs(values[:, -1], order))
        return replace(scores, familiarity=np.maximum.reduceat(windows, encoded.item_bounds[:-1]))

    @torch.no_grad()
    def initialize_head(self, network: Any, gold: IndexedExamples, device: torch.device) -> None:
        if not isinstance(network, CosineClassifier) or not len(gold):
            return
        network.eval()
        examples = calibration.some_of_each_class(gold, len(self._labels))
        pooled, order = run_examples(network.pool, examples, device)
        targets = torch.from_numpy(examples["targets"].values.reshape(len(order), -1)[order])
        network.start_at_class_means(pooled, targets.to(device))

    def confident(self, rows: pa.Table, confidence: float) -> pa.Table:
        probs = probs_from_arrow(rows["probs"], self._labels).astype(float)
        sureness = np.maximum(probs, 1 - probs).min(1) if self.settings["independent"] else probs.max(1)
        return rows.filter((sureness >= confidence) & rows["probs"].is_valid().to_numpy())

    def decode(self, scores: ItemScores, *, silver: bool = False) -> dict[str, pa.Array]:
        return text_label_columns(scores.probabilities.numpy(), self.settings, scores.familiarity)

    @staticmethod
    def tunes_decoding(settings: dict[str, Any]) -> bool:
        return settings.get("threshold_search") == "auto"

    def tuned_on(self, scores: ItemScores) -> Self:
        truth = self._targets(scores.rows, soft=False) > 0
        tuned = with_threshold(truth, scores.probabilities.numpy(), self.settings)
        return self._at_point(tuned["operating_point"])

    @property
    def _feature_tags(self) -> list[str]:
        """The one-hot inputs: the tags of the columns, then the labels of the tagger that runs first."""
        return [*self.settings["tags"], *self.settings.get("tagger_labels", ())]

    def _inputs(self, rows: pa.Table) -> EncodedItems:
        encoded = encode_texts(rows, self._tokens, self.settings["long_text"])
        if self._feature_tags:
            features = self._features(rows).repeat(np.diff(encoded.item_bounds), 0)
            encoded.examples["features"] = Ragged.from_table(features)
        return encoded

    def _item_probabilities(self, examples: np.ndarray, bounds: np.ndarray, silver: bool) -> np.ndarray:
        return join_windows(examples, bounds, self.settings, silver)

    def _features(self, rows: pa.Table) -> np.ndarray:
        spans, bounds = flatten_lists(rows["spans"])
        features = _multi_hot(spans.field("label").fill_null(""), bounds, self._feature_tags)
        if columns := self.settings["tag_columns"]:
            wanted = {column.lower() for column in columns} - set(FIELDS)
            cells = rows.select(
                ["id", *(name for name in rows.column_names if name.strip().lower() in wanted)]
            )
            tags = [list(column_tags(row, columns, row["id"])) for row in cells.to_pylist()]
            features += _multi_hot(*flatten_lists(pa.array(tags, pa.list_(pa.string()))), self._feature_tags)
        return features

    def _targets(self, rows: pa.Table, soft: bool) -> np.ndarray:
        one_label = _multi_hot(rows["label"], np.arange(len(rows) + 1), self._labels)
        has_labels = rows["labels"].is_valid().to_numpy()
        table = np.where(
            has_labels[:, None], _multi_hot(*flatten_lists(rows["labels"]), self._labels), one_label
        )
        if not soft:
            return table
        has_probs = rows["probs"].is_valid().to_numpy()
        return np.where(has_probs[:, None], probs_from_arrow(rows["probs"], self._labels), table)


def _margin(share: float, rows: int) -> float:
    """Return the amount by which to raise the logit of a label that this share of the gold's rows has.

    A network that has seen a rare label only a few times is too unsure of it in new text, so at a threshold
    of 0.5 it would miss half of its rows. The margin fades as the label's rows grow in number.
    """
    fading = _ROWS_THAT_HALVE_A_MARGIN / (_ROWS_THAT_HALVE_A_MARGIN + share * rows)
    return round(_MARGIN_PER_LOG_ODDS * fading * math.log(max(1, (1 - share) / share)), 4)


def _multi_hot(names: pa.Array, bounds: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Return a table (rows, labels) that is 1 where the label is among the row's names."""
    table = np.zeros((len(bounds) - 1, len(labels) + 1), np.float32)
    table[row_of_each(bounds), label_indices(names, labels)] = 1
    return table[:, :-1]
