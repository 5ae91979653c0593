"""The code that span classification and text classification share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from propray.errors import ConfigError, DataError, suggest
from propray.nn.losses import Loss
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks.base import Example
from propray.tasks.soft_label_format import SoftLabelFormat
from propray.tasks.tokenizing import Tokens, padded


@dataclass(frozen=True)
class EncodedItems:
    """Records encoded as examples.

    An item is what gets a label: a distinct span, or a text with all its windows.
    """

    records: Sequence[Record]
    examples: list[Example]
    item_bounds: np.ndarray
    """The index of each item's first example, then the number of examples, as (items + 1,)."""
    record_bounds: np.ndarray
    """The index of each record's first item, then the number of items, as (records + 1,)."""


@dataclass(frozen=True)
class ItemScores:
    records: Sequence[Record]
    probabilities: Sequence[np.ndarray]
    """One (items, labels) table for each record."""


class Classification(ABC):
    """The base of both classification tasks. See `tasks.base.Task` for what each method promises."""

    silver_columns: Sequence[pa.Field] = ()

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        self._labels: list[str] = settings["labels"]
        self._tokens = Tokens(tokenizer, settings["max_tokens"])
        independent = settings["independent"]
        self.soft_label_format = SoftLabelFormat(
            "targets", self._labels, len(self._labels) if independent else 1, independent, stores_none=False
        )

    @abstractmethod
    def encode(self, records: Sequence[Record]) -> EncodedItems: ...

    @abstractmethod
    def _targets(self, record: Record, soft: bool) -> list[Mapping[str, float]]:
        """Return a mapping from label to probability for each of the record's items. Absent labels are 0."""

    def move_to_device(self, network: nn.Module, device: torch.device) -> None:
        network.to(device)

    def training_examples(self, records: Sequence[Record], *, soft: bool = False) -> list[Example]:
        items = self.encode(records)
        targets = (probs for record in records for probs in self._targets(record, soft))
        return [
            {
                **example,
                "targets": np.array([label_probs.get(label, 0) for label in self._labels], np.float32),
            }
            for label_probs, (first, last) in zip(targets, pairwise(items.item_bounds), strict=True)
            for example in items.examples[first:last]
        ]

    def soft_labels(self, network: Any, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        pooled = network.pool(**{name: tensor for name, tensor in inputs.items() if name != "features"})
        logits = network.logits(pooled, inputs.get("features"))
        return logits.sigmoid() if self.settings["independent"] else logits.softmax(1), pooled

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        return self._tokens.batch(examples) | {
            name: padded(examples, name, max(len(example[name]) for example in examples), fill)
            for name, fill in (("positions", -1), ("features", 0.0), ("targets", 0.0))
            if name in examples[0]
        }

    def scores(self, network: Any, encoded: EncodedItems, outputs: Sequence[np.ndarray]) -> ItemScores:
        logits = torch.from_numpy(np.array(outputs, np.float64).reshape(-1, len(self._labels)))
        window_probs = (logits.sigmoid() if self.settings["independent"] else logits.softmax(1)).numpy()
        bounds = encoded.item_bounds
        item_probs = (
            np.add.reduceat(window_probs, bounds[:-1]) / np.diff(bounds)[:, None]
            if len(window_probs)
            else window_probs
        )
        return ItemScores(
            encoded.records, [item_probs[first:last] for first, last in pairwise(encoded.record_bounds)]
        )

    def scores_from(self, records: Sequence[Record], probabilities: Sequence[np.ndarray]) -> ItemScores:
        return ItemScores(records, probabilities)

    def settings_without_dev(self) -> dict[str, Any]:
        return self.settings

    def _loss(self) -> Loss:
        return Loss(*(self.settings[key] for key in ("class_weights", "shares", "independent")))


def shared_settings(
    recipe: Recipe, item_labels: Sequence[Sequence[str]], independent: bool
) -> dict[str, Any]:
    """Return the settings that both tasks have, from the labels of each gold item.

    With `independent`, each label has its own sigmoid.
    """
    counts = dict(sorted(Counter(label for labels in item_labels for label in set(labels)).items()))
    if len(counts) < (1 if recipe.data.multi_label is True else 2):
        raise DataError(
            f"{recipe.data.train}: the training gold has only the label {', '.join(counts)}. "
            "A classifier needs examples of two."
        )
    return {
        "labels": list(counts),
        "independent": independent,
        "shares": [count / len(item_labels) for count in counts.values()],
        "class_weights": class_weights(recipe.train.class_weights, counts, recipe.train.effective_beta),
        "head": recipe.model.head,
        "unit": recipe.data.unit,
        "max_tokens": recipe.model.max_tokens,
    }


def class_weights(scheme: str | Mapping[str, float], counts: Mapping[str, int], beta: float) -> list[float]:
    """Return the loss weight of each label in `counts`.

    Weights that are derived from the counts give the commonest label 1. The `effective` scheme uses the
    effective number of samples of Cui and others (2019).
    """
    if not isinstance(scheme, str):
        if unknown := set(scheme) - set(counts):
            label = next(iter(unknown))
            raise ConfigError(f"train.class_weights: the gold has no label {label}. {suggest(label, counts)}")
        return [float(scheme.get(label, 1)) for label in counts]
    sizes = [{"none": 1, "inverse": n, "effective": 1 - beta**n}[scheme] for n in counts.values()]
    return [max(sizes) / size for size in sizes]
