"""The interface between the training loop and the changes that are made to its batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from propray.tasks.base import Task
from propray.training.distributed import ProcessGroup
from propray.training.examples import ExampleFiles
from propray.training.mixer import Draw, Mixer


class Batch(NamedTuple):
    """The inputs and targets of one forward pass, on the device, and where each row was drawn from."""

    tensors: dict[str, Tensor]
    draws: Sequence[Draw]


@dataclass(frozen=True)
class TrainingContext:
    """The parts of a training that a transform may use."""

    task: Task
    sources: Mapping[str, ExampleFiles]
    """The examples of each source by name, in the order in which draws number them."""
    mixer: Mixer
    steps: int
    batch_size: int
    group: ProcessGroup
    autocast: Callable[[], torch.autocast]


class Transform(Protocol):
    """A change to each batch. Every worker calls it at every step, so it may communicate with the others."""

    def __call__(self, batch: Batch, network: nn.Module, step: int) -> Batch: ...

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint must hold. It has to be the same on every worker."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that the transform adds to the training's summary."""
