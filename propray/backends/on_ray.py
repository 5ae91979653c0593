"""Trains with Ray Train and tags with Ray Data. Ray is imported only after the session has set it up."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from propray import progress
from propray.backends import sizing
from propray.backends.ray_data import map_on_tasks
from propray.backends.ray_session import RaySession
from propray.backends.ray_tagging import tag_on_actors
from propray.backends.worker import prepare_worker
from propray.controller.backend import Workers
from propray.errors import ProprayError
from propray.inference.shards import Shard, TagJob, Totals
from propray.paths import s3
from propray.training.job import TrainJob

S = TypeVar("S")
T = TypeVar("T")

_ATTEMPTS = 3


class RayBackend:
    def __init__(self, session: RaySession, lanes: int = 1) -> None:
        self._session, self._lanes = session, lanes

    def lanes(self, workers: int) -> tuple[int, int]:
        return sizing.lanes(self._nodes(), workers)

    def divided(self, lanes: int) -> "RayBackend":
        return RayBackend(self._session, lanes)

    def train(self, job: TrainJob) -> None:
        crew = sizing.for_training(self._nodes(), job.train.workers, job.train.batch_size, self._lanes)
        from ray.train import RunConfig, ScalingConfig, TrainingFailedError
        from ray.train.torch import TorchTrainer

        resources = {"CPU": crew.cpus, **({"GPU": crew.gpus} if crew.gpus else {})}
        scaling = ScalingConfig(
            num_workers=crew.workers, use_gpu=bool(crew.gpus), resources_per_worker=resources
        )
        scratch = job.checkpoint.parent / "ray"
        storage: dict[str, Any] = {"storage_path": str(scratch).removeprefix("s3://")}
        if isinstance(scratch, s3.S3Path):
            storage["storage_filesystem"] = s3.arrow_file_system()
        # Retried here and not by FailureConfig, which would also repeat errors that cannot go away.
        for attempt in range(1, _ATTEMPTS + 1):
            self._session.connect()
            # Under a name that it knows, Ray Train would resume by itself; only our checkpoints may.
            run = RunConfig(name=f"propray-{uuid.uuid4().hex[:8]}", **storage)
            config = {"job": job, "threads": crew.cpus}
            try:
                TorchTrainer(_train, train_loop_config=config, scaling_config=scaling, run_config=run).fit()
                return
            except TrainingFailedError as error:
                failure = self._failure("Training", error, *getattr(error, "worker_failures", {}).values())
                if attempt == _ATTEMPTS:
                    raise failure from None
                progress.warn("A training worker failed. Going on from the last checkpoint.")

    def tag(self, job: TagJob, shards: Sequence[Shard], workers: Workers) -> Iterator[tuple[int, Totals]]:
        crew = sizing.for_tagging(self._nodes(), workers, self._lanes)
        with self._explaining("Tagging"):
            yield from tag_on_actors(job, shards, crew)

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
        self._session.connect()
        with self._explaining("Reading"):
            yield from map_on_tasks(function, items)

    def call(self, function: Callable[[], T]) -> T:
        if self._session.private and self._lanes == 1:
            return function()
        crew = sizing.for_training(self._nodes(), 1, 1, self._lanes)
        import ray

        with self._explaining("A task"):
            task: Any = ray.remote(num_cpus=crew.cpus, num_gpus=crew.gpus)(_call)
            return ray.get(task.remote(function, crew.cpus))

    @contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        from ray.exceptions import RayError

        try:
            yield
        except RayError as error:
            raise self._failure(what, error) from None

    def _nodes(self) -> list[sizing.Node]:
        self._session.connect()
        import ray

        return [node["Resources"] for node in ray.nodes() if node["Alive"]]

    def _failure(self, what: str, *errors: BaseException) -> ProprayError:
        """Raise a worker's own message if there is one, and otherwise return a pointer to the log."""
        logging.getLogger("ray").error("%s failed", what, exc_info=errors[0])
        for error in errors:
            cause = getattr(error, "cause", None) or getattr(error, "_base_exc", error)
            if isinstance(cause, ProprayError):
                raise cause from None
        last_line = (str(errors[-1]).strip().splitlines() or [type(errors[-1]).__name__])[-1]
        return ProprayError(
            f"{what} failed on Ray: {last_line}\nSee {self._session.log}. Running again resumes."
        )


def _train(config: dict[str, Any]) -> None:
    from ray.train.torch import get_device

    from propray.training.loop import Trainer
    from propray.training.team import Team

    prepare_worker(config["threads"])
    Trainer(config["job"], Team(get_device(), distributed=True)).run()


def _call(function: Callable[[], T], threads: int) -> T:
    prepare_worker(threads)
    return function()
