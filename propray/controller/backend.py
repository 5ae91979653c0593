"""What the controller needs of the place where work runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Protocol, TypeVar

from propray.inference.shards import Shard, TagJob
from propray.training.job import TrainJob

T = TypeVar("T")
Workers = int | Literal["auto"]


class Backend(Protocol):
    def train(self, job: TrainJob) -> None:
        """Return when the job's output is written."""

    def tag(self, job: TagJob, shards: Sequence[Shard], workers: Workers) -> Iterator[int]:
        """Yield a shard's number of rows when it is committed, in any order."""

    def call(self, function: Callable[[], T]) -> T:
        """Run `function` on the kind of hardware that workers have."""
