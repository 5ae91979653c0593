"""The interface that training and inference need of a task. They never ask which task they hold."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks.soft_label_format import SoftLabelFormat

Example = dict[str, np.ndarray]
"""One window, as flat arrays by name. `input_ids` is always there, and its size is the example's length."""


class IndexedExamples(Protocol):
    """Examples that can be read by position, and need not all be in memory."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Example: ...


class Encoded(Protocol):
    """Records encoded as examples, with whatever the task needs to map outputs back to the records."""

    @property
    def examples(self) -> Sequence[Example]: ...


class Scores(Protocol):
    """A network's scores for some records, before they are decoded into labels or spans."""

    @property
    def probabilities(self) -> Sequence[np.ndarray]:
        """One table per record, whose shape does not depend on the encoder. An ensemble averages them."""


class Task(Protocol):
    """The encoding, network and decoding of one kind of prediction."""

    tokenizer: Any
    settings: dict[str, Any]
    """The JSON values from which, with the tokenizer, the task can be rebuilt."""
    silver_columns: Sequence[pa.Field]
    """The columns that `decode` adds to silver, for training a student on it."""
    soft_label_format: SoftLabelFormat
    soft_gold: ClassVar[bool]
    """Whether probabilities in the gold are its soft labels. If not, they are a model's, and ignored."""

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None: ...

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        """Derive the task's settings from the recipe and the training gold."""

    def network(self, encoder: PreTrainedModel, dropout: float) -> nn.Module:
        """Build the task's network, which holds the encoder as `.encoder`.

        When it is called with targets, the network returns the sum of the rows' losses.
        """

    def initialize_head(self, network: Any, gold: IndexedExamples, device: torch.device) -> None:
        """Give a new network's head its starting weights, if they follow from the gold."""

    def move_to_device(self, network: Any, device: torch.device) -> None:
        """Move what inference's forward pass needs to the device, and nothing that decoding needs."""

    def training_examples(self, records: Sequence[Record], *, soft: bool = False) -> list[Example]:
        """Encode the records with their targets, which are probabilities if `soft` is set."""

    def soft_labels(self, network: Any, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """Predict a batch's soft labels, in the shape of its targets.

        If each row gets its labels as a whole, the rows' embeddings are returned too.
        """

    def labels_of(self, record: Record) -> Sequence[str]:
        """Return the record's labels of the kind that this task predicts: its spans' or its text's."""

    def confident(self, records: Sequence[Record], confidence: float) -> list[Record]:
        """Return the part of the silver that its teacher predicted with at least this confidence."""

    def encode(self, records: Sequence[Record]) -> Encoded: ...

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]: ...

    def scores(self, network: Any, encoded: Any, outputs: Sequence[np.ndarray]) -> Scores:
        """Turn the network's `outputs`, one row for each example, into scores for the records."""

    def scores_from(self, records: Sequence[Record], probabilities: Sequence[np.ndarray]) -> Scores:
        """Build scores from tables like `Scores.probabilities`, such as an ensemble's averages."""

    def decode(self, scores: Any, *, silver: bool = False) -> list[Record]:
        """Return one predicted record for each record that was scored."""

    @staticmethod
    def needs_calibration(settings: dict[str, Any]) -> bool:
        """Return whether `calibrated` has anything to tune under these settings."""

    def calibrated(self, scores: Any) -> Self:
        """Return this task with its decoding tuned on the scored gold."""

    def settings_without_dev(self) -> dict[str, Any]:
        """Return the settings for decoding when there is no gold to tune them on."""
