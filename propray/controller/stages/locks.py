"""Lets the cells of a sweep, each in a thread of the one driver, share stages and the cluster."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class StageLocks:
    """A lock for each stage key, and a limit on how many stages run at once."""

    def __init__(self, at_once: int = 1) -> None:
        self._slots = threading.Semaphore(at_once)
        self._locks: dict[str, threading.Lock] = {}
        self._failures: dict[str, Exception] = {}

    @contextmanager
    def take(self, key: str, work: str | None = None) -> Iterator[None]:
        """Wait until no other thread works on `key` and a slot is free, then hold both for the block.

        Work that failed is not tried again: its error is raised at once. `work` names the work, where one key
        has several kinds.
        """
        work = work or key
        with self._locks.setdefault(key, threading.Lock()):
            if work in self._failures:
                raise self._failures[work]
            with self._slots:
                try:
                    yield
                except Exception as error:
                    self._failures[work] = error
                    raise
