"""Trains with Ray Train and tags with Ray Data. Ray is imported only after the session has set it up."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from propray import gauges, progress
from propray.backends.base import Resources
from propray.backends.ray.cluster import Cluster, nodes
from propray.backends.ray.data import map_on_tasks
from propray.backends.ray.session import RaySession
from propray.backends.ray.sizing import Capacity, Workers
from propray.backends.ray.tagging import tag_on_actors
from propray.backends.ray.training import train_on_workers
from propray.backends.ray.worker import prepare_worker
from propray.errors import ProprayError, full_disk
from propray.inference.worker import Shard, TagJob, Totals
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")

_ATTEMPTS = 3


class RayBackend:
    def __init__(self, session: RaySession, cluster: Cluster, lanes: int = 1) -> None:
        self._session, self._cluster, self._lanes = session, cluster, lanes

    def lanes(self, resources: Resources) -> tuple[int, int]:
        return self._cluster.capacity().lanes(resources)

    def divided(self, lanes: int) -> "RayBackend":
        return RayBackend(self._session, self._cluster, lanes)

    def train(self, job: TrainJob) -> None:
        self._session.connect()
        from ray.exceptions import RayError
        from ray.train import TrainingFailedError

        resources = Resources.of(job.train)
        failures: list[set[str]] = []
        """For each, the nodes that were dead before it."""
        while True:
            capacity, dead = self._cluster.capacity(), set(nodes(alive=False))
            crew = capacity.for_training(resources, job.train.batch_size, self._lanes)
            self._announce("Training", crew, resources, capacity)
            try:
                return train_on_workers(job, crew)
            except (TrainingFailedError, RayError) as error:
                if "StartupTimeout" in type(getattr(error, "controller_failure", None)).__name__:
                    progress.note("The workers have not started: nodes are busy, starting or lost.")
                    continue
                failure = self._failure("Training", error, *getattr(error, "worker_failures", {}).values())
            failures.append(dead)
            # Ray notices a lost node later than the training does, so earlier failures are judged again.
            dead = set(nodes(alive=False))
            if sum(dead <= before for before in failures) >= _ATTEMPTS:
                raise failure
            gauges.count_retries(1)
            progress.warn("A training worker failed or was lost. Going on from the last checkpoint.")

    def tag(self, job: TagJob, shards: Sequence[Shard], resources: Resources) -> Iterator[tuple[int, Totals]]:
        capacity = self._cluster.capacity()
        crew = capacity.for_tagging(resources, self._lanes)
        self._announce("Tagging", crew, resources, capacity, most=len(shards))
        with self._explaining("Tagging"):
            yield from tag_on_actors(job, shards, crew)

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        self._announce("Reading", Workers(1, 1, 0), Resources(), self._cluster.capacity())
        with self._explaining("Reading"), _tasks(len(items)) as panel:
            for result in map_on_tasks(function, items):
                panel.add(tasks_left=-1)
                yield result

    def call(self, function: Callable[[], T], resources: Resources) -> T:
        # The driver does it only if it has a worker's hardware, and would hold no GPU memory afterwards.
        at_home = self._session.private and self._lanes == 1 and resources.gpus != 0
        if at_home and not self._session.connected:
            return function()
        capacity = self._cluster.capacity()
        crew = capacity.for_training(replace(resources, workers=1), 1, self._lanes)
        if at_home and not crew.gpus:
            return function()
        import ray

        self._announce("A task", crew, Resources(), capacity)
        # A process that has used CUDA holds its memory, and the devices that it saw, until it ends.
        task: Any = ray.remote(
            num_cpus=crew.cpus, num_gpus=crew.gpus, max_calls=int(capacity.has_gpus), max_retries=10
        )
        with self._explaining("A task"), _tasks(1):
            result, has_cuda = ray.get(task(_call).remote(function, crew))
        if crew.gpus and not has_cuda:
            progress.warn(
                "Ray gave a worker a GPU that torch cannot use, so it ran on CPUs. Check CUDA there."
            )
        return result

    def _announce(
        self, what: str, crew: Workers, resources: Resources, capacity: Capacity, most: int | None = None
    ) -> None:
        if resources.workers not in ("auto", crew.workers):
            progress.warn(f"Nodes were lost, so {crew.workers} of {resources.workers} workers go on.")
        workers, room = min(crew.workers, most or crew.workers), crew.room(capacity.live)
        if room < workers:
            progress.note(
                f"{what} waits for new nodes: it wants {workers} × ({crew}), and the cluster has room for "
                f"{room}. `ray status` shows what the autoscaler is doing."
            )

    @contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        from ray.exceptions import RayError

        try:
            yield
        except RayError as error:
            raise self._failure(what, error) from None

    def _failure(self, what: str, *errors: BaseException) -> ProprayError:
        """Raise a worker's own message if there is one, and otherwise return a pointer to the log."""
        logging.getLogger("ray").error("%s failed", what, exc_info=errors[0])
        for error in errors:
            cause = getattr(error, "cause", None) or getattr(error, "_base_exc", error)
            if own := cause if isinstance(cause, ProprayError) else full_disk(error):
                raise own from None
        lines = str(errors[-1]).strip().splitlines() or [type(errors[-1]).__name__]
        # Ray Data ends a traceback with advice of its own.
        last_line = next((line for line in lines if re.match(r"[\w.]+Error: ", line)), lines[-1])
        return ProprayError(
            f"{what} failed on Ray: {last_line}\nSee {self._session.log}. Running again resumes."
        )


def _tasks(count: int) -> AbstractContextManager[gauges.Panel]:
    return gauges.counting_down(progress.titled("Tasks"), "tasks_left", count)


def _call(function: Callable[[], T], crew: Workers) -> tuple[T, bool]:
    import torch

    prepare_worker(crew)
    return function(), torch.cuda.is_available()
