"""The interface between the controller and the backends that run its work."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from propray.inference.shards import Task, Totals
from propray.inference.worker import TagJob
from propray.paths import AnyPath
from propray.recipe.tag import Tag
from propray.recipe.train import Train
from propray.recipe.values import Auto
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")
Show = Callable[[Totals], None]
SHARDS_FOR_ONE_PROCESS = 200
"""The number of shards that the driver rewrites or filters by itself, sooner than workers would start."""


@dataclass(frozen=True)
class Resources:
    """The workers that a stage asks for, and the CPUs and GPUs of each."""

    workers: Auto | int = "auto"
    cpus: Auto | int = "auto"
    gpus: Auto | float = "auto"
    prefix: str = ""
    """The prefix with which the user sets these names, such as `train.`. Error messages quote it."""
    int8: bool = False
    """Whether the stage computes in int8, which only x86-64 CPUs can."""

    @classmethod
    def of(cls, section: Train | Tag, prefix: str | None = None) -> "Resources":
        """Return the resources that the `train` or `tag` section of a recipe asks for."""
        prefix = prefix or f"{type(section).__name__.lower()}."
        return cls(section.workers, section.cpus, section.gpus, prefix, section.precision == "int8")


@dataclass(frozen=True)
class JobRequirements:
    """The resources and paths that a whole job needs.

    A cluster that cannot provide them is refused before any work starts.
    """

    stage_resources: Sequence[Resources] = ()
    writes: Mapping[AnyPath, str] = field(default_factory=dict)
    """The folders that workers write to, each with the name that error messages give it."""
    reads: Mapping[AnyPath, str] = field(default_factory=dict)
    """The paths that workers read, each with the name that error messages give it."""


class Backend(Protocol):
    """A place where training, tagging and other work can run."""

    def train(self, job: TrainJob) -> None:
        """Train a model, and return once the job's output is written."""

    def tag(
        self, job: TagJob, tasks: Sequence[Task], resources: Resources, show: Show = lambda _: None
    ) -> Iterator[tuple[int, Any]]:
        """Carry out the tasks, and yield each one's index with the result of each of its steps, in order.

        That of a shard is its totals. Where results come late, another thread may `show` totals before.
        """

    def tagger_count(self, job: TagJob, resources: Resources, shards: int, is_small: bool) -> int:
        """Return the number of workers that would tag so many shards, or 0 if this process is to."""

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        """Apply `function` to each item, and yield the item's index and its result, in any order.

        Results must be small. Each call has one CPU and may be repeated.
        """

    def call(self, function: Callable[[], T], resources: Resources) -> T:
        """Run `function` on the hardware of one worker with these resources, and return its result."""

    def concurrency_limits(self, resources: Resources) -> tuple[int, int]:
        """Return the best and the largest number of stages with these resources to run at once."""

    def uses_gpus(self, resources: Resources) -> bool:
        """Return whether workers with these resources compute on GPUs."""

    def with_concurrency(self, concurrency: int) -> "Backend":
        """Return a backend that sizes each stage so that `concurrency` of them can run at once."""


def map_unless_small(
    backend: Backend, function: Callable[[S], T], items: Sequence[S], small: bool
) -> Iterator[tuple[int, T]]:
    """Map on the backend, or in this process if the work is `small` or has fewer than two items.

    Starting workers would take longer than such work itself.
    """
    return enumerate(map(function, items)) if small or len(items) < 2 else backend.map(function, items)
