"""The base class of tasks. Training and inference never ask which task they hold."""

# ruff: noqa: B027  (The steps that only some tasks need do nothing by default.)
import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from propray.arrays import Examples
from propray.nn.batch import Batch
from propray.nn.pooling import Pooling
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks.batching import Outputs
from propray.tasks.soft_label_format import SoftLabelFormat
from propray.tasks.tokenizing import Tokens

Targets = Literal["none", "hard", "soft"]


class IndexedExamples(Protocol):
    """Examples that can be read by position, and need not all be in memory."""

    def __len__(self) -> int: ...

    def take(self, rows: Sequence[int], /) -> Examples: ...


def sample(examples: IndexedExamples, count: int) -> Examples:
    """Return a fixed random choice of at most `count` examples."""
    rows = np.random.default_rng(0).choice(len(examples), min(len(examples), count), replace=False)
    return examples.take(rows.tolist())


class Encoded(Protocol):
    """Records encoded as examples, with whatever the task needs to map outputs back to the records."""

    @property
    def examples(self) -> Examples: ...

    @property
    def long_rows(self) -> Sequence[str]:
        """The ids of the records that get one prediction for a text that is longer than a window."""


class Scores(Protocol):
    """A network's scores for some records, before they are decoded into labels or spans."""

    @property
    def rows(self) -> pa.Table: ...

    @property
    def probabilities(self) -> Tensor:
        """One row for each word, span or text, whatever the encoder. An ensemble averages them."""

    @property
    def bounds(self) -> np.ndarray:
        """Where each record's part of `probabilities` starts, followed by their number."""


class Task(ABC):
    """The encoding, network and decoding of one kind of prediction. Records are rows of an Arrow table."""

    gold_columns: Sequence[pa.Field] = ()
    """The columns besides a record's fields from which `encode` takes targets."""
    gold_targets: ClassVar[Targets] = "hard"
    """This is `soft` if probabilities in the gold are its labels, and `hard` if they are to be ignored."""
    soft_label_format: SoftLabelFormat

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        """Take the encoder's tokenizer, or None to only decode, and the JSON values of `settings_for`."""
        self.tokenizer, self.settings = tokenizer, settings

    @classmethod
    @abstractmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        """Derive the task's settings from the recipe and the training gold."""

    def pooling_for(self, name: str, revision: str | None) -> Pooling | None:
        """Return how a new network is to pool this pretrained encoder's tokens, or None for its own way."""
        return None

    @abstractmethod
    def network(self, encoder: PreTrainedModel, dropout: float, pooling: Pooling | None = None) -> nn.Module:
        """Build the task's network, which holds the encoder as `.encoder` and takes a `Batch`.

        If the batch has targets, the network returns the sum of the rows' losses.
        """

    def initialize_head(self, network: Any, gold: IndexedExamples, device: torch.device) -> None:
        """Give a new network's head its starting weights, if they follow from the gold."""

    @abstractmethod
    def encode(self, rows: pa.Table, *, targets: Targets = "none") -> Encoded:
        """Encode the records. With targets the examples are for training only, and some may be left out."""

    @abstractmethod
    def soft_labels(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Predict a batch's soft labels, in the order of its flat targets.

        If each row gets its labels as a whole, the rows' embeddings are returned too.
        """

    @abstractmethod
    def confident(self, rows: pa.Table, confidence: float) -> pa.Table:
        """Return the part of the silver that its teacher predicted with at least this confidence."""

    @abstractmethod
    def scores(self, network: Any, encoded: Any, outputs: Outputs, *, silver: bool = False) -> Scores:
        """Turn the network's outputs for the examples into scores for the records."""

    @abstractmethod
    def scores_from(self, rows: pa.Table, probabilities: Tensor) -> Scores:
        """Build scores from a table like `Scores.probabilities`, such as an ensemble's averages."""

    def download(self, scores: Any, *, silver: bool = False) -> None:
        """Do now what `decode` needs the device for, so that it can later run beside other work there."""

    @abstractmethod
    def decode(self, scores: Any, *, silver: bool = False) -> dict[str, pa.Array]:
        """Return the predicted columns of the records that were scored."""

    @staticmethod
    def tunes_decoding(settings: dict[str, Any]) -> bool:
        """Return whether `tuned_on` has anything to tune under these settings."""
        return False

    def tuned_on(self, scores: Any) -> Self:
        """Return this task with its decoding tuned on the scored gold."""
        return self

    def calibrate(
        self, network: Any, sources: Sequence[IndexedExamples], dev: Any, device: torch.device
    ) -> None:
        """Fit the `confidence`, if the task has one, to a trained network. The gold is the first source."""

    def settings_without_dev(self) -> dict[str, Any]:
        """Return the settings for decoding when there is no gold to tune them on."""
        return self.settings

    def _at_point(self, operating_point: dict[str, Any]) -> Self:
        """Return a copy of the task that decodes with these settings."""
        tuned = copy.copy(self)
        tuned.settings = {**self.settings, "operating_point": operating_point}
        return tuned

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.tokenizer, self.settings["max_tokens"])
