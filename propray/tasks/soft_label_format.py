"""Describes how a task's examples hold soft labels, so that training can adjust those of any task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class SoftLabelFormat:
    """The layout of the flat array `name` in an example.

    Each item has `choices` independent choices. Together their classes are the `labels`, in order.
    """

    name: str
    labels: Sequence[str]
    choices: int
    has_none: bool
    """Whether each choice also has a class for "no label", which comes first."""
    stores_none: bool = True
    """This is false if the array leaves out the probability of "no label", as it does for sigmoids."""

    def to_table(self, flat: Tensor) -> Tensor:
        """Return the probabilities as (items, choices, classes)."""
        if self.has_none and not self.stores_none:
            flat = torch.stack([1 - flat, flat], -1)
        return flat.reshape(-1, self.choices, len(self.labels) // self.choices + int(self.has_none))

    def to_flat(self, table: Tensor) -> Tensor:
        return (table[:, :, 1:] if self.has_none and not self.stores_none else table).flatten()

    def chosen(self, table: Tensor) -> np.ndarray:
        """Return which labels are the likeliest of their choices, as (items, labels)."""
        one_hot = functional.one_hot(table.argmax(-1), table.shape[-1])
        return one_hot[:, :, int(self.has_none) :].flatten(1).bool().numpy()
