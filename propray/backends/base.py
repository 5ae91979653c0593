"""What the controller needs of the place where work runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from propray.inference.worker import Shard, TagJob, Totals
from propray.paths import AnyPath
from propray.recipe.tag import Tag
from propray.recipe.train import Train
from propray.recipe.values import Auto
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True)
class Resources:
    """The workers that a stage asks for, and the CPUs and GPUs of each."""

    workers: Auto | int = "auto"
    cpus: Auto | int = "auto"
    gpus: Auto | float = "auto"
    prefix: str = ""
    """What stands before these names where the user sets them, such as `train.`."""

    @classmethod
    def of(cls, section: Train | Tag, prefix: str | None = None) -> "Resources":
        return cls(
            section.workers, section.cpus, section.gpus, prefix or f"{type(section).__name__.lower()}."
        )


@dataclass(frozen=True)
class Needs:
    """Of a whole job. A cluster that cannot meet them is refused before any work."""

    stage_resources: Sequence[Resources] = ()
    writes: Mapping[AnyPath, str] = field(default_factory=dict)
    """The folders that workers write to, and what the user calls each."""
    reads: Mapping[AnyPath, str] = field(default_factory=dict)


class Backend(Protocol):
    def train(self, job: TrainJob) -> None:
        """Return when the job's output is written."""

    def tag(self, job: TagJob, shards: Sequence[Shard], resources: Resources) -> Iterator[tuple[int, Totals]]:
        """Yield each shard's position and totals once it is committed, in any order."""

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        """Yield each item's position and small result, in any order. A call has one CPU and may repeat."""

    def call(self, function: Callable[[], T], resources: Resources) -> T:
        """Run `function` on the hardware of one such worker."""

    def lanes(self, resources: Resources) -> tuple[int, int]:
        """How many such stages it is best to run at once, and how many fit."""

    def divided(self, lanes: int) -> "Backend":
        """This backend, sizing each stage so that `lanes` of them fit."""


def map_unless_small(
    backend: Backend, function: Callable[[S], T], items: Sequence[S], little: bool
) -> Iterator[tuple[int, T]]:
    """`backend.map`, except for work so `little` that starting workers would take longer."""
    return enumerate(map(function, items)) if little or len(items) < 2 else backend.map(function, items)
