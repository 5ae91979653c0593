"""What the training loop and the tagger need of a task. They never ask which one they hold."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from propray.recipe.schema import Recipe
from propray.records import Record

Example = dict[str, np.ndarray]
"""One window, as flat arrays by name. `input_ids` is always there, and its size is the example's length."""


class Encoded(Protocol):
    """Records as examples, with whatever the task needs to find its way back."""

    @property
    def examples(self) -> Sequence[Example]: ...


class Scores(Protocol):
    """What a network makes of some records, before any decision."""

    @property
    def probabilities(self) -> Sequence[np.ndarray]:
        """A table for each record, whose shape does not depend on the encoder. An ensemble averages them."""


class Task(Protocol):
    tokenizer: Any
    settings: dict[str, Any]
    """JSON from which, with the tokenizer, the task is built again."""
    silver_columns: Sequence[pa.Field]
    """What `decode` adds for a student's sake."""
    soft_gold: ClassVar[bool]
    """Whether probabilities in the gold are its soft labels. If not, they are a model's, and ignored."""

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None: ...

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]: ...

    def network(self, encoder: PreTrainedModel, dropout: float) -> nn.Module:
        """It has the encoder as `.encoder`. Given targets, it returns the sum of the rows' losses."""

    def move_to_device(self, network: Any, device: torch.device) -> None:
        """For inference, move to the device what the forward pass needs, and nothing that decoding does."""

    def training_examples(self, records: Sequence[Record], *, soft: bool = False) -> list[Example]: ...

    def labels_of(self, record: Record) -> Sequence[str]:
        """Those that this task gives: of the spans, or of the text."""

    def confident(self, records: Sequence[Record], confidence: float) -> list[Record]:
        """The part of this silver that its teacher was so sure of."""

    def encode(self, records: Sequence[Record]) -> Encoded: ...

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]: ...

    def scores(self, network: Any, encoded: Any, outputs: Sequence[np.ndarray]) -> Scores:
        """`outputs` holds the network's row for each example."""

    def scores_from(self, records: Sequence[Record], probabilities: Sequence[np.ndarray]) -> Scores: ...

    def decode(self, scores: Any, *, silver: bool = False) -> list[Record]:
        """One record for each that was scored."""

    @staticmethod
    def calibrates(settings: dict[str, Any]) -> bool:
        """Whether `calibrated` has anything to tune."""

    def calibrated(self, scores: Any) -> Self:
        """This task with its decoding tuned on the scored gold."""
