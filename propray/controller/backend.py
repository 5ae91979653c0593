"""What the controller needs of the place where work runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Protocol, TypeVar

from propray.inference.shards import Shard, TagJob, Totals
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")
Workers = int | Literal["auto"]


class Backend(Protocol):
    def train(self, job: TrainJob) -> None:
        """Return when the job's output is written."""

    def tag(self, job: TagJob, shards: Sequence[Shard], workers: Workers) -> Iterator[tuple[int, Totals]]:
        """Yield each shard's position and totals once it is committed, in any order."""

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        """Yield each item's position and small result, in any order. A call has one CPU and may repeat."""

    def call(self, function: Callable[[], T]) -> T:
        """Run `function` on the kind of hardware that workers have."""

    def lanes(self, workers: int) -> tuple[int, int]:
        """How many stages of this many workers it is best to run at once, and how many fit."""

    def divided(self, lanes: int) -> "Backend":
        """This backend, sizing each stage so that `lanes` of them fit."""


def spread(
    backend: Backend, function: Callable[[S], T], items: Sequence[S], little: bool
) -> Iterator[tuple[int, T]]:
    """`backend.map`, except for work so `little` that starting workers would take longer."""
    return enumerate(map(function, items)) if little or len(items) < 2 else backend.map(function, items)
