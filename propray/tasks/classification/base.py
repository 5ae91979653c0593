"""The code that the tasks share which give one answer for each text or span."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from propray.arrays import Examples, Ragged
from propray.errors import ConfigError, DataError, suggest
from propray.nn.batch import Batch
from propray.nn.losses import Loss
from propray.nn.pooling import Pooling
from propray.nn.pooling_files import load_pooling, one_token_pooling
from propray.recipe.schema import Recipe
from propray.tasks.base import Targets, Task
from propray.tasks.batching import Outputs, by_example
from propray.tasks.soft_label_format import SoftLabelFormat


@dataclass(frozen=True)
class EncodedItems:
    """Records encoded as examples.

    An item is what gets a label: a distinct span, or a text with all its windows.
    """

    rows: pa.Table
    examples: Examples
    item_bounds: np.ndarray
    """The index of each item's first example, then the number of examples, as (items + 1,)."""
    long_rows: Sequence[str] = ()


@dataclass(frozen=True)
class ItemScores:
    rows: pa.Table
    probabilities: Tensor
    """The probabilities (items, labels), on the host."""
    bounds: np.ndarray
    """The index of each record's first item, then the number of items, as (records + 1,)."""
    familiarity: np.ndarray | None = None
    """The probability that each item is like the texts that the model learned from, if the model knows."""


class ItemTask(Task):
    """The base of classification and regression, whose networks pool each example into one embedding."""

    @abstractmethod
    def _inputs(self, rows: pa.Table) -> EncodedItems:
        """Encode the records without targets."""

    @abstractmethod
    def _targets(self, rows: pa.Table, soft: bool) -> np.ndarray:
        """Return the probability of each label, or the score, as (items, outputs)."""

    def encode(self, rows: pa.Table, *, targets: Targets = "none") -> EncodedItems:
        encoded = self._inputs(rows)
        if targets != "none":
            table = self._targets(rows, targets == "soft").repeat(np.diff(encoded.item_bounds), 0)
            encoded.examples["targets"] = Ragged.from_table(table)
        return encoded

    def soft_labels(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        pooled = network.pool(batch)
        return self._probabilities(network.logits(pooled, batch.table("features"))), pooled

    def scores(
        self, network: Any, encoded: EncodedItems, outputs: Outputs, *, silver: bool = False
    ) -> ItemScores:
        logits = torch.from_numpy(by_example(outputs).reshape(-1, len(self.settings["labels"]) or 1)).double()
        items = self._item_probabilities(self._probabilities(logits).numpy(), encoded.item_bounds, silver)
        return self.scores_from(encoded.rows, torch.from_numpy(items))

    def scores_from(self, rows: pa.Table, probabilities: Tensor) -> ItemScores:
        return ItemScores(rows, probabilities, np.arange(len(rows) + 1))

    def _probabilities(self, logits: Tensor) -> Tensor:
        """Return what a network's outputs stand for. Unless overridden, they are scores already."""
        return logits

    def _item_probabilities(self, examples: np.ndarray, bounds: np.ndarray, silver: bool) -> np.ndarray:
        """Return the items' probabilities from their examples'. Unless overridden, each has one example."""
        return examples


class Classification(ItemTask):
    """The base of span classification and text classification."""

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        super().__init__(tokenizer, settings)
        self._labels: list[str] = settings["labels"]
        independent = settings["independent"]
        self.soft_label_format = SoftLabelFormat(
            "targets", self._labels, len(self._labels) if independent else 1, independent, stores_none=False
        )

    def pooling_for(self, name: str, revision: str | None) -> Pooling | None:
        return (load_pooling if self.settings["head"] == "cosine" else one_token_pooling)(name, revision)

    def _probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.settings["independent"] else logits.softmax(1)

    def _loss(self) -> Loss:
        weights, shares = self.settings["class_weights"], self.settings["shares"]
        return Loss(weights, shares, self.settings["independent"], self.settings.get("margins"))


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
