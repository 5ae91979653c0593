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
from propray.inference.shards import Shard, Totals, read_totals
from propray.inference.worker import ShardTagger, TagJob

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
    """An actor that takes an index into `calls`, and tags the shards of that call."""

    def __init__(
        self,
        job: TagJob,
        shards: Sequence[Shard],
        calls: Sequence[range],
        ledger: Any,
        workers: Workers,
        rows: int,
    ) -> None:
        self._job, self._shards, self._calls, self._ledger = job, shards, calls, ledger
        self._workers, self._rows = workers, rows
        # The model loads in the first call, where a death is counted. Ray retries a constructor for ever.
        self._tagger: ShardTagger | None = None
        self._device_thread, self._turnstile = ThreadPoolExecutor(1), Turnstile()
        self._timer_lock, self._open_calls = threading.RLock(), 0

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        import ray

        (index,) = batch["index"]
        numbers = self._calls[index]
        result: tuple[list[Totals], int] | ProprayError
        try:
            retries = ray.get(self._ledger.tried.remote(numbers))
            # A retry has the actor to itself and tags one shard at a time, to blame only the one at fault.
            with self._turnstile.alone() if retries else self._turnstile.together(), self._ending_if_hung():
                result = list(map(self._retry, numbers)) if retries else self._tag(numbers), retries
        except ProprayError as error:
            result = error
        return {"index": [index], "result": [pickle.dumps(result)]}

    def _retry(self, number: int) -> Totals:
        output = self._shards[number].output
        return read_totals(output) if output.is_file() else self._tag([number])[0]

    def _tag(self, numbers: Sequence[int]) -> list[Totals]:
        import ray

        shards = [self._shards[number] for number in numbers]
        deaths = ray.get(self._ledger.begin.remote(numbers, ray.get_runtime_context().get_node_id()))
        if deaths >= _ATTEMPTS:
            # Reading the shard may be what kills the worker, so it is risked only once.
            first_id = shards[0].rows.read()["id"][0].as_py() if deaths == _ATTEMPTS else None
            first_row_hint = f", which starts with the row {first_id!r}" if first_id else ""
            raise ProprayError(
                f"{deaths} workers died or hung on the shard {shards[0].output}{first_row_hint}. Give them "
                "more memory with fewer workers, or remove the row at fault. The finished shards are kept."
            )
        on_device = self._device_thread.submit
        tagger = self._tagger or on_device(self._load).result()
        return [tagger.commit(on_device(tagger.compute, tagger.prepare(shard)).result()) for shard in shards]

    def _load(self) -> ShardTagger:
        if self._tagger is None:
            prepare_worker(self._workers)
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
