"""The workers of one training. Without a process group it is a team of one."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


class ProcessGroup:
    def __init__(self, device: torch.device, *, distributed: bool = False, gradients: Any = None) -> None:
        """`gradients` is the process group for those, if the default one is not the fastest."""
        self.device, self.gradients = device, gradients
        self.rank = dist.get_rank() if distributed else 0
        self.size = dist.get_world_size() if distributed else 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share(self, items: list[T]) -> list[T]:
        """This worker's items. Dealing them in turn gives every worker similar lengths."""
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values
