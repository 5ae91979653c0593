"""Trains with Ray Train and tags with Ray Data. Ray is imported only after the session has set it up."""

import logging
import uuid
import warnings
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
        scaling = ScalingConfig(
            num_workers=crew.workers, use_gpu=bool(crew.gpus), resources_per_worker=resources
        )
        # Retried here and not by FailureConfig, which would also repeat errors that cannot go away.
        for attempt in range(1, _ATTEMPTS + 1):
            # Under a name that it knows, Ray Train would resume by itself; only our checkpoints may.
            run = RunConfig(
                name=f"propray-{uuid.uuid4().hex[:8]}", storage_path=str(job.checkpoint.parent / "ray")
            )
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
        self._session.connect()
        from ray.exceptions import RayError

        left = dict(enumerate(shards))
        failures = 0
        while left:
            try:
                for number in self._tag_once(job, shards, list(left), workers):
                    failures = 0
                    yield len(left.pop(number).rows)
            except (RayError, ProprayError) as error:
                failure = self._failure(f"Tagging {next(iter(left.values())).output}", error)
                failures += 1
                if failures == _ATTEMPTS:
                    raise failure from None
                progress.warn("A tagging worker failed. Going on with the shards that are left.")

    def _tag_once(
        self, job: TagJob, shards: Sequence[Shard], numbers: list[int], workers: Workers
    ) -> Iterator[int]:
        """Only shard numbers pass through Ray Data. Actors read and commit the rows themselves."""
        crew = sizing.for_tagging(self._nodes(), workers)
        import ray.data

        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.enable_rich_progress_bars = (
            context.print_on_execution_start
        ) = False
        pool = ray.data.ActorPoolStrategy(
            size=min(crew.workers, len(numbers)), max_tasks_in_flight_per_actor=1
        )
        with ray.data.DataContext.current(context), warnings.catch_warnings():
            # max_restarts is deprecated, but has no successor yet, and the default retries for ever.
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            blocks = ray.data.from_items(
                [{"shard": number} for number in numbers], override_num_blocks=len(numbers)
            )
            tagged = blocks.map_batches(
                _TagActor,
                fn_constructor_args=(job, shards, crew.cpus),
                batch_size=1,
                compute=pool,
                num_cpus=crew.cpus,
                num_gpus=crew.gpus,
                max_restarts=0,
            )
        for batch in tagged.iter_batches(batch_size=None, prefetch_batches=0):
            yield from batch["shard"].tolist()

    def call(self, function: Callable[[], T]) -> T:
        if self._session.private:
            return function()
        crew = sizing.for_training(self._nodes(), 1, 1)
        import ray
        from ray.exceptions import RayError

        try:
            task: Any = ray.remote(num_cpus=crew.cpus, num_gpus=crew.gpus)(_call)
            return ray.get(task.remote(function, crew.cpus))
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
        return ProprayError(
            f"{what} failed on Ray: {last_line}\nSee {self._session.log}. Running again resumes."
        )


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

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self._tagger, ProprayError):
            raise self._tagger
        for number in batch["shard"]:
            self._tagger(self._shards[number])
        return batch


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
