"""The interface between the training loop and the changes that are made to its batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import nn

from propray.tasks.base import Task
from propray.training.batches import DrawnBatch, StepBatches
from propray.training.distributed import ProcessGroup


@dataclass(frozen=True)
class TrainingContext:
    """The parts of a training that a transform may use."""

    task: Task
    source_names: Sequence[str]
    """The names of the sources, in the order in which draws number them."""
    batches: StepBatches
    steps: int
    batch_size: int
    group: ProcessGroup
    autocast: Callable[[], torch.autocast]


class Transform(Protocol):
    """A change to each batch. Every worker calls it at every step, so it may communicate with the others."""

    def __call__(self, drawn: DrawnBatch, network: nn.Module, step: int) -> DrawnBatch: ...

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint must hold. It has to be the same on every worker."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that the transform adds to the training's summary."""
