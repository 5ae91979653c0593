"""Trains with Ray Train and tags with Ray Data. Ray is imported only after the session has set it up."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from propray import progress
from propray.backends import sizing
from propray.backends.ray_session import RaySession
from propray.controller.backend import Workers
from propray.errors import ProprayError
from propray.inference.shards import Shard, ShardTagger, TagJob
from propray.training.job import TrainJob

T = TypeVar("T")

_ATTEMPTS = 3


class RayBackend:
    def __init__(self, session: RaySession) -> None:
        self._session = session

    def train(self, job: TrainJob) -> None:
        crew = sizing.for_training(self._nodes(), job.train.workers, job.train.batch_size)
        from ray.train import RunConfig, ScalingConfig, TrainingFailedError
        from ray.train.torch import TorchTrainer

        resources = {"CPU": crew.cpus, **({"GPU": crew.gpus} if crew.gpus else {})}
        scaling = ScalingConfig(num_workers=crew.workers, use_gpu=bool(crew.gpus), resources_per_worker=resources)
        # Retried here and not by FailureConfig, which would also repeat errors that cannot go away.
        for attempt in range(1, _ATTEMPTS + 1):
            # Under a name that it knows, Ray Train would resume by itself; only our checkpoints may.
            run = RunConfig(name=f"propray-{uuid.uuid4().hex[:8]}", storage_path=str(job.checkpoint.parent / "ray"))
            config = {"job": job, "threads": crew.cpus}
            try:
                TorchTrainer(_train, train_loop_config=config, scaling_config=scaling, run_config=run).fit()
                return
            except TrainingFailedError as error:
                failure = self._failure("Training", error, *getattr(error, "worker_failures", {}).values())
                if attempt == _ATTEMPTS:
                    raise failure from None
                progress.warn("A training worker failed. Going on from the last checkpoint.")

    def tag(self, job: TagJob, shards: Sequence[Shard], workers: Workers) -> Iterator[int]:
        crew = sizing.for_tagging(self._nodes(), workers)
        import ray.data
        from ray.exceptions import RayError

        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.enable_rich_progress_bars = context.print_on_execution_start = False
        # Only shard numbers and row counts pass through Ray Data. Actors read and commit the rows themselves.
        with ray.data.DataContext.current(context):
            numbers = ray.data.from_items([{"shard": n} for n in range(len(shards))], override_num_blocks=len(shards))
        tagged = numbers.map_batches(
            _TagActor,
            fn_constructor_args=(job, shards, crew.cpus),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(size=min(crew.workers, len(shards)), max_tasks_in_flight_per_actor=1),
            num_cpus=crew.cpus,
            num_gpus=crew.gpus,
            # The default is to retry for ever.
            max_restarts=_ATTEMPTS,
            max_task_retries=_ATTEMPTS,
        )
        try:
            for batch in tagged.iter_batches(batch_size=None, prefetch_batches=0):
                yield from batch["rows"].tolist()
        except (RayError, ProprayError) as error:
            raise self._failure("Tagging", error) from None

    def call(self, function: Callable[[], T]) -> T:
        if self._session.private:
            return function()
        crew = sizing.for_training(self._nodes(), 1, 1)
        import ray
        from ray.exceptions import RayError

        try:
            return ray.get(ray.remote(num_cpus=crew.cpus, num_gpus=crew.gpus)(_call).remote(function, crew.cpus))
        except RayError as error:
            raise self._failure("A task", error) from None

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
        return ProprayError(f"{what} failed on Ray: {last_line}\nSee {self._session.log}. Running again resumes.")


class _TagActor:
    def __init__(self, job: TagJob, shards: Sequence[Shard], threads: int) -> None:
        _use_threads(threads)
        self._shards = shards
        self._tagger: ShardTagger | ProprayError
        # Raised here, the message would be lost inside "the actor died".
        try:
            self._tagger = ShardTagger(job)
        except ProprayError as error:
            self._tagger = error

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[int]]:
        if isinstance(self._tagger, ProprayError):
            raise self._tagger
        return {"rows": [self._tagger(self._shards[number]) for number in batch["shard"]]}


def _train(config: dict[str, Any]) -> None:
    from ray.train.torch import get_device

    from propray.training.loop import Trainer
    from propray.training.team import Team

    _use_threads(config["threads"])
    Trainer(config["job"], Team(get_device(), distributed=True)).run()


def _call(function: Callable[[], T], threads: int) -> T:
    _use_threads(threads)
    return function()


def _use_threads(threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
