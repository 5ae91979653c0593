"""The Ray Data actor that tags shards.

It takes several calls at once. One thread has the device, and the calls' threads read and write beside it.
"""

import faulthandler
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from propray.backends.ray.sizing import Workers
from propray.backends.ray.worker import prepare_worker
from propray.errors import ProprayError
from propray.inference.shards import Shard, Task, read_totals
from propray.inference.worker import ShardTagger, TagJob
from propray.models.loading import needs_torch

_ATTEMPTS = 3
_SECONDS_TO_LOAD = 600


class Turnstile:
    """Lets any number of threads into a block together, or one of them alone."""

    def __init__(self) -> None:
        self._entrance, self._changed, self._inside = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._entrance, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._entrance:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield


class TagActor:
    """An actor that takes an index into `calls`, and carries out the tasks of that call."""

    def __init__(
        self,
        job: TagJob,
        tasks: Sequence[Task],
        calls: Sequence[range],
        attempt_log: Any,
        workers: Workers,
        rows: int,
    ) -> None:
        self._job, self._tasks, self._calls, self._attempt_log = job, tasks, calls, attempt_log
        self._workers, self._rows = workers, rows
        # The model loads in the first call, where a death is counted. Ray retries a constructor for ever.
        self._tagger: ShardTagger | None = None
        self._device_thread, self._turnstile = ThreadPoolExecutor(1), Turnstile()
        self._timer_lock, self._open_calls = threading.RLock(), 0

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        import ray

        (index,) = batch["index"]
        numbers = self._calls[index]
        result: tuple[list[tuple[int, Any]], int] | ProprayError
        try:
            retries = ray.get(self._attempt_log.tried.remote(numbers))
            # A retry has the actor to itself and takes one task at a time, to blame only the one at fault.
            groups = [[number] for number in numbers] if retries else [numbers]
            with self._turnstile.alone() if retries else self._turnstile.together(), self._ending_if_hung():
                result = [pair for group in groups for pair in self._tag(group, bool(retries))], retries
        except ProprayError as error:
            result = error
        return {"index": [index], "result": [pickle.dumps(result)]}

    def _tag(self, numbers: Sequence[int], is_retry: bool) -> Iterator[tuple[int, Any]]:
        import ray

        task = self._tasks[numbers[0]]
        if is_retry and isinstance(task, Shard) and task.output.is_file():
            yield numbers[0], read_totals(task.output)
            return
        deaths = ray.get(self._attempt_log.begin.remote(numbers, ray.get_runtime_context().get_node_id()))
        if deaths >= _ATTEMPTS:
            # Reading may be what kills the worker, so it is risked only once.
            raise ProprayError(
                f"{deaths} workers died or hung on {_culprit(task, may_read=deaths == _ATTEMPTS)}. Give them "
                "more memory with fewer workers, or remove the row at fault. The finished shards are kept."
            )
        on_device = self._device_thread.submit
        tagger = self._tagger or on_device(self._load).result()
        for number in numbers:
            for step in self._tasks[number].steps():
                self._heartbeat()
                if isinstance(step, Shard):
                    step = tagger.commit(on_device(tagger.compute, tagger.prepare(step)).result())
                    ray.get(self._attempt_log.commit.remote(number, step))
                if step is not None:
                    yield number, step

    def _load(self) -> ShardTagger:
        if self._tagger is None:
            prepare_worker(self._workers, needs_torch(self._job.model))
            self._tagger = ShardTagger(self._job, self._rows, self._heartbeat)
            self._heartbeat()
        return self._tagger

    @contextmanager
    def _ending_if_hung(self) -> Iterator[None]:
        """Run the heartbeat's timer for as long as any call is in this block."""
        with self._timer_lock:
            self._open_calls += 1
            self._heartbeat()
        try:
            yield
        finally:
            with self._timer_lock:
                self._open_calls -= 1
                if not self._open_calls:
                    faulthandler.cancel_dump_traceback_later()

    def _heartbeat(self) -> None:
        """Restart the timer that ends this process when the job's patience runs out."""
        seconds = self._job.patience + (0 if self._tagger else _SECONDS_TO_LOAD)
        # This timer needs no interpreter lock, so it ends the process wherever that hangs.
        with self._timer_lock:
            faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)


def _culprit(task: Task, may_read: bool) -> str:
    """Describe the first shard of the task that is not committed."""
    shard = task if isinstance(task, Shard) else None
    if may_read and (shard := next((step for step in task.steps() if isinstance(step, Shard)), None)):
        return f"the shard {shard.output}, which starts with the row {shard.rows.read()['id'][0].as_py()!r}"
    return f"the shard {shard.output}" if shard else str(task)
