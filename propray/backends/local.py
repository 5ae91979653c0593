"""The local backend, which runs everything in this process as one worker."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from propray.backends import allocator
from propray.backends.base import Resources
from propray.inference.shards import Shard, Totals
from propray.inference.worker import ShardTagger, TagJob
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")


class LocalBackend:
    def train(self, job: TrainJob) -> None:
        from propray.nn.precision import default_device
        from propray.training.distributed import ProcessGroup
        from propray.training.loop import Trainer

        allocator.keep_freed_memory()
        Trainer(job, ProcessGroup(default_device())).run()
        allocator.release_freed_memory()

    def tag(self, job: TagJob, shards: Sequence[Shard], resources: Resources) -> Iterator[tuple[int, Totals]]:
        return enumerate(ShardTagger(job, sum(len(shard.rows) for shard in shards))(shards))

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        return enumerate(map(function, items))

    def call(self, function: Callable[[], T], resources: Resources) -> T:
        return function()

    def concurrency_limits(self, resources: Resources) -> tuple[int, int]:
        # Trainings in one process would share torch's random state.
        return 1, 1

    def uses_gpus(self, resources: Resources) -> bool:
        import torch

        return torch.cuda.is_available()

    def with_concurrency(self, concurrency: int) -> "LocalBackend":
        return self
