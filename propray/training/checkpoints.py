"""Checkpoints, from which a training resumes exactly as if it had never stopped."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from propray.paths import AnyPath, local_copy
from propray.store.files import atomic_write
from propray.training.transforms.base import Transform


@dataclass
class State:
    """The progress of a training, and its best result so far.

    The mixer, the schedule and dropout follow from `step`, so they have no state of their own.
    """

    step: int = 0
    drawn: list[int] = field(default_factory=list)
    """The number of examples of each source that were trained on."""
    draws_checksum: int = 0
    """A checksum that is equal for two runs that trained on the same examples in the same steps."""
    seconds: float = 0.0
    """The time spent in training steps, without evaluation."""
    evaluations_since_best: int = 0
    best_step: int = 0
    best_score: float = -1.0
    best_settings: dict[str, Any] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(
    path: AnyPath,
    state: State,
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    transforms: Sequence[Transform],
) -> None:
    checkpoint = {
        "state": vars(state),
        "network": network.state_dict(),
        "optimizer": optimizer.state_dict(),
        "transforms": [transform.state_dict() for transform in transforms],
    }
    # torch gets an open file, because with a path it would not say why a write failed.
    with atomic_write(path) as draft, draft.open("wb") as file:
        torch.save(checkpoint, file)


def restore(
    path: AnyPath,
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    transforms: Sequence[Transform],
    *,
    with_best_weights: bool = True,
) -> State:
    """Load the checkpoint into the network, the optimiser and the transforms, and return its state.

    A checkpoint is four times the size of the network, so it is memory-mapped, and each tensor goes straight
    to its device. What stays on the host is copied, since the next checkpoint replaces the file.
    """
    with local_copy(path) as file:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
    network.load_state_dict(checkpoint["network"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    for moments in optimizer.state.values():
        moments.update({name: value.clone() for name, value in moments.items() if value.is_cpu})
    for transform, state in zip(transforms, checkpoint["transforms"], strict=True):
        transform.load_state_dict(copy.deepcopy(state))
    if not with_best_weights:
        checkpoint["state"]["best_weights"] = {}
    return State(**copy.deepcopy(checkpoint["state"]))
