"""The Ray backend, which trains with Ray Train and tags with Ray Data.

Ray is imported only after the session has set it up.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from propray import gauges, progress
from propray.backends.base import Resources, Show
from propray.backends.local import LocalBackend
from propray.backends.ray.cluster import Cluster, nodes
from propray.backends.ray.data import map_on_tasks
from propray.backends.ray.session import RaySession
from propray.backends.ray.sizing import Capacity, Workers
from propray.backends.ray.standing import StandingTrainers
from propray.backends.ray.tagging import tag_on_actors
from propray.backends.ray.training import train_on_workers
from propray.backends.ray.worker import prepare_worker
from propray.errors import ProprayError, failed_write
from propray.inference.shards import Shard, Task
from propray.inference.worker import TagJob
from propray.models.folder import stored_bytes
from propray.models.loading import needs_torch
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")

_ATTEMPTS = 3


class RayBackend:
    def __init__(
        self, session: RaySession, cluster: Cluster, concurrency: int = 1, optional: bool = False
    ) -> None:
        """If Ray is `optional`, no actor of a private cluster is started to tag a single shard."""
        self._optional = optional
        self._standing: StandingTrainers | None = None
        self._session, self._cluster, self._concurrency = session, cluster, concurrency

    def concurrency_limits(self, resources: Resources) -> tuple[int, int]:
        return self._cluster.capacity().concurrency_limits(resources)

    def uses_gpus(self, resources: Resources) -> bool:
        if resources.gpus != "auto":
            return bool(resources.gpus)
        is_this_machine = self._session.private and not self._session.connected
        return LocalBackend().uses_gpus(resources) if is_this_machine else self._cluster.capacity().has_gpus

    def with_concurrency(self, concurrency: int) -> "RayBackend":
        if concurrency == self._concurrency:
            return self
        self.free_trainers()
        return RayBackend(self._session, self._cluster, concurrency, self._optional)

    def train(self, job: TrainJob) -> None:
        """Train, resuming after failures. Only failures without a lost node count towards `_ATTEMPTS`."""
        self._session.connect()
        from ray.exceptions import RayError
        from ray.train import TrainingFailedError

        resources = Resources.of(job.train)
        dead_before_failures: list[set[str]] = []
        """The ids of the nodes that were already dead when each failed attempt began."""
        while True:
            capacity, dead = self._cluster.capacity(), set(nodes(alive=False))
            workers = capacity.for_training(resources, job.train.batch_size, self._concurrency)
            self._report_shortage("Training", workers, resources, capacity)
            try:
                return self._train_once(job, workers)
            except (TrainingFailedError, RayError) as error:
                if "StartupTimeout" in type(getattr(error, "controller_failure", None)).__name__:
                    progress.note("The workers have not started: nodes are busy, starting or lost.")
                    continue
                failure = self._translate_error(
                    "Training", error, *getattr(error, "worker_failures", {}).values()
                )
            dead_before_failures.append(dead)
            # Ray notices a lost node later than the training does, so earlier failures are judged again.
            dead = set(nodes(alive=False))
            failures_without_node_loss = sum(dead <= dead_before for dead_before in dead_before_failures)
            if failures_without_node_loss >= _ATTEMPTS:
                raise failure
            gauges.count_retries(1)
            progress.warn("A training worker failed or was lost. Going on from the last checkpoint.")

    def _train_once(self, job: TrainJob, workers: Workers) -> None:
        # Others may need the nodes of a shared cluster, and concurrent stages those of a private one.
        if not self._session.private or self._concurrency > 1:
            return train_on_workers(job, workers)
        if not self._standing or self._standing.workers != workers:
            self.free_trainers()
            self._standing = StandingTrainers(workers, self._session.scratch / "train")
        # After a failure or an interrupt, these workers get no further job.
        standing, self._standing = self._standing, None
        standing.train(job)
        self._standing = standing

    def free_trainers(self) -> None:
        """End the Ray Train job that waits for another training, if there is one."""
        if self._standing:
            self._standing.close()
            self._standing = None

    def tag(
        self, job: TagJob, tasks: Sequence[Task], resources: Resources, show: Show = lambda _: None
    ) -> Iterator[tuple[int, Any]]:
        if len(tasks) == 1 and isinstance(tasks[0], Shard) and self._may_tag_here(resources):
            yield from LocalBackend().tag(job, tasks, resources)
            return
        self.free_trainers()
        workers = self._taggers(job, resources, sum(task.expected_shards for task in tasks))
        self._report_shortage("Tagging", workers, resources, self._cluster.capacity(), max_workers=len(tasks))
        with self._translating_errors("Tagging"):
            yield from tag_on_actors(job, tasks, workers, show)

    def tagger_count(self, job: TagJob, resources: Resources, shards: int, is_small: bool) -> int:
        return (
            0 if is_small and self._may_tag_here(resources) else self._taggers(job, resources, shards).count
        )

    def _may_tag_here(self, resources: Resources) -> bool:
        is_default = resources.workers == resources.cpus == resources.gpus == "auto"
        return self._optional and is_default and self._driver_may_compute()

    def _taggers(self, job: TagJob, resources: Resources, shards: int) -> Workers:
        if not needs_torch(job.model):
            # Such a model computes in one thread.
            resources = replace(resources, cpus=1 if resources.cpus == "auto" else resources.cpus, gpus=0)
        return self._cluster.capacity().for_tagging(
            resources, self._concurrency, shards, stored_bytes(job.model)
        )

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        self.free_trainers()
        self._report_shortage("Reading", Workers(1, 1, 0), Resources(), self._cluster.capacity())
        with self._translating_errors("Reading"), _task_gauge(len(items)) as panel:
            for result in map_on_tasks(function, items):
                panel.add(tasks_left=-1)
                yield result

    def call(self, function: Callable[[], T], resources: Resources) -> T:
        # A worker without a GPU must not see one, which the driver cannot hide from itself.
        if resources.gpus != 0 and self._driver_may_compute():
            return function()
        capacity = self._cluster.capacity()
        workers = capacity.for_training(replace(resources, workers=1), 1, self._concurrency)
        import ray

        self.free_trainers()
        self._report_shortage("A task", workers, Resources(), capacity)
        # A process that has used CUDA holds its memory, and the devices that it saw, until it ends.
        task: Any = ray.remote(
            num_cpus=workers.cpus, num_gpus=workers.gpus, max_calls=int(capacity.has_gpus), max_retries=10
        )
        with self._translating_errors("A task"), _task_gauge(1):
            return ray.get(task(_call_on_worker).remote(function, workers))

    def _driver_may_compute(self) -> bool:
        """Return whether this process has the cluster's hardware, and would keep no GPU from a worker."""
        is_alone = self._session.private and self._concurrency == 1
        return is_alone and not (self._session.connected and self._cluster.capacity().has_gpus)

    def _report_shortage(
        self,
        activity: str,
        workers: Workers,
        resources: Resources,
        capacity: Capacity,
        max_workers: int | None = None,
    ) -> None:
        """Tell the user if there are fewer workers than requested, or if they must wait for new nodes."""
        if resources.workers not in ("auto", workers.count):
            progress.warn(f"Nodes were lost, so {workers.count} of {resources.workers} workers go on.")
        count = min(workers.count, max_workers or workers.count)
        room = workers.room(capacity.live)
        if room < count:
            progress.note(
                f"{activity} waits for new nodes: it wants {count} × ({workers}), and the cluster has room "
                f"for {room}. `ray status` shows what the autoscaler is doing."
            )

    @contextmanager
    def _translating_errors(self, activity: str) -> Iterator[None]:
        from ray.exceptions import RayError

        try:
            yield
        except RayError as error:
            raise self._translate_error(activity, error) from None

    def _translate_error(self, activity: str, *errors: BaseException) -> ProprayError:
        """Raise a worker's `ProprayError` or failed write, or else return one that points to the log."""
        logging.getLogger("ray").error("%s failed", activity, exc_info=errors[0])
        for error in errors:
            cause = getattr(error, "cause", None) or getattr(error, "_base_exc", error)
            worker_error = cause if isinstance(cause, ProprayError) else failed_write(error)
            if worker_error:
                raise worker_error from None
        lines = str(errors[-1]).strip().splitlines() or [type(errors[-1]).__name__]
        # Ray Data ends a traceback with advice of its own.
        last_line = next((line for line in lines if re.match(r"[\w.]+Error: ", line)), lines[-1])
        return ProprayError(
            f"{activity} failed on Ray: {last_line}\nSee {self._session.log}. Running again resumes."
        )


def _task_gauge(count: int) -> AbstractContextManager[gauges.Panel]:
    return gauges.counting_down(progress.with_label("Tasks"), "tasks_left", count)


def _call_on_worker(function: Callable[[], T], workers: Workers) -> T:
    prepare_worker(workers)
    return function()
