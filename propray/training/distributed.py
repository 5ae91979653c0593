"""Communication between the workers of one training."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


class ProcessGroup:
    """The workers of one training, as one of them sees it. Unless `distributed`, there is only this one."""

    def __init__(self, device: torch.device, *, distributed: bool = False, gradients: Any = None) -> None:
        """Look up this worker's rank.

        `gradients` is the torch process group to exchange gradients in, if the default is not the fastest.
        """
        self.device, self.gradients = device, gradients
        self.rank = dist.get_rank() if distributed else 0
        self.size = dist.get_world_size() if distributed else 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share(self, items: list[T]) -> list[T]:
        """Return this worker's items. Dealing them round-robin gives every worker similar lengths."""
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Return every worker's value, in order of rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values
