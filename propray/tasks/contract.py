"""What the training loop and the tagger need of a task. They never ask which one they hold."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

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


class Task(Protocol):
    tokenizer: Any
    settings: dict[str, Any]
    """JSON from which, with the tokenizer, the task is built again."""
    silver_columns: Sequence[pa.Field]
    """What `decode` adds for a student's sake. `confidence` is among them."""

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None: ...

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]: ...

    def network(self, encoder: PreTrainedModel, dropout: float) -> nn.Module:
        """It has the encoder as `.encoder`. Given targets, it returns the sum of the rows' losses."""

    def place(self, network: Any, device: torch.device) -> None:
        """For inference, move to the device what the forward pass needs, and nothing that decoding does."""

    def training_examples(self, records: Sequence[Record], *, soft: bool = False) -> list[Example]: ...

    def encode(self, records: Sequence[Record]) -> Encoded: ...

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]: ...

    def decode(
        self, network: Any, encoded: Any, outputs: Sequence[np.ndarray], *, silver: bool = False
    ) -> list[Record]:
        """One record for each that was encoded. `outputs` holds the network's row for each example."""

    def calibrated(self, network: Any, encoded: Any, outputs: Sequence[np.ndarray]) -> Self:
        """This task with its decoding tuned on the encoded gold."""
