"""One Ray Train job that serves several trainings in a row.

Starting a job takes seven processes and some 25 seconds of imports, which is longer than a small training.
"""

import asyncio
import pickle
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any

from propray.backends.ray.sizing import Workers
from propray.backends.ray.training import fit
from propray.paths import AnyPath
from propray.training.job import TrainJob

_SECONDS_BETWEEN_CHECKS = 0.2


class StandingTrainers:
    """Workers that hold their resources and wait for the next training, until one fails or they are closed.

    They are for a private cluster, whose end also ends an interrupted training.
    """

    def __init__(self, workers: Workers, scratch: AnyPath) -> None:
        import ray

        self.workers, self._numbers = workers, count()
        mailbox_class: Any = ray.remote(num_cpus=0)(_Mailbox)
        mailbox = self._mailbox = mailbox_class.remote()
        self._ended: Future[None] = Future()

        def run() -> None:
            try:
                fit(_Jobs(mailbox), workers, scratch)
                self._ended.set_result(None)
            except BaseException as error:
                self._ended.set_exception(error)

        threading.Thread(target=run, daemon=True).start()

    def train(self, job: TrainJob) -> None:
        """Return when all workers have finished the job, or raise the error that ended Ray Train."""
        import ray

        number = next(self._numbers)
        self._mailbox.put.remote(("job", number), pickle.dumps(job))
        finished = [self._mailbox.get.remote(("done", number, rank)) for rank in range(self.workers.count)]
        while ray.wait(finished, num_returns=len(finished), timeout=_SECONDS_BETWEEN_CHECKS)[1]:
            if self._ended.done():
                self._ended.result()
        ray.get(finished)

    def close(self) -> None:
        """Free the workers' resources."""
        self._mailbox.put.remote(("job", next(self._numbers)), None)
        # Workers that died while they waited have lost nothing.
        with suppress(Exception):
            self._ended.result()


class _Mailbox:
    def __init__(self) -> None:
        self._messages: dict[Any, asyncio.Future[Any]] = {}

    async def put(self, key: Any, message: Any) -> None:
        self._messages.setdefault(key, asyncio.Future()).set_result(message)

    async def get(self, key: Any) -> Any:
        return await self._messages.setdefault(key, asyncio.Future())


class _Jobs:
    """The jobs as a worker sees them. Asking for the next one reports that the last is done."""

    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox

    def __iter__(self) -> Iterator[TrainJob]:
        import ray.train

        rank = ray.train.get_context().get_world_rank()
        for number in count():
            if not (message := ray.get(self._mailbox.get.remote(("job", number)))):
                return
            yield pickle.loads(message)
            self._mailbox.put.remote(("done", number, rank), None)
