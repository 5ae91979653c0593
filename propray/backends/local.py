"""The local backend, which runs everything in this process as one worker."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from propray.backends import allocator
from propray.backends.base import Resources, Show
from propray.inference.shards import Task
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

    def tag(
        self, job: TagJob, tasks: Sequence[Task], resources: Resources, show: Show = lambda _: None
    ) -> Iterator[tuple[int, Any]]:
        indices: deque[int] = deque()

        def steps() -> Iterator[Any]:
            for index, task in enumerate(tasks):
                for step in task.steps():
                    indices.append(index)
                    yield step

        tagger = ShardTagger(job, sum(task.expected_rows for task in tasks))
        return ((indices.popleft(), result) for result in tagger(steps()))

    def tagger_count(self, job: TagJob, resources: Resources, shards: int, is_small: bool) -> int:
        return 0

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
