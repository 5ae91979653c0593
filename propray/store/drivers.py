"""Tracks which drivers are working on a store.

Any number may work at once, but none starts while `clean` is removing files.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from propray import paths, progress
from propray.paths import AnyPath
from propray.store.files import write_json

DRIVER = uuid.uuid4().hex[:8]
"""The id of this process, which appears in the names of its attempts."""
_CLEANER = "clean"
_SECONDS_BETWEEN_HEARTBEATS = 20
SECONDS_TO_EXPIRE = 4 * _SECONDS_BETWEEN_HEARTBEATS
"""How long a killed process still seems alive in S3."""


@contextmanager
def registered_driver(store: AnyPath) -> Iterator[None]:
    """Register this process as a driver for the block, and first wait for any `clean` to finish."""
    # A driver and `clean` each register before looking for the other, so at least one sees the other.
    with _registered(store, DRIVER):
        if _CLEANER in _live_names(store):
            progress.note(f"Waiting for `propray clean` to finish with {store}.")
            while _CLEANER in _live_names(store):
                time.sleep(1)
        yield


@contextmanager
def cleaning(store: AnyPath) -> Iterator[set[str]]:
    """Keep new drivers from starting during the block, and yield the ids of those already running."""
    with _registered(store, _CLEANER):
        yield drivers(store)


def drivers(store: AnyPath) -> set[str]:
    """Return the ids of the drivers that are working on the store."""
    return _live_names(store) - {_CLEANER}


def stale_alive_files(store: AnyPath) -> list[AnyPath]:
    """Return the `.alive` files that killed drivers left behind."""
    return [alive_file for alive_file in _alive_files(store) if not is_alive(alive_file)]


@contextmanager
def keeping_alive(alive_file: AnyPath) -> Iterator[None]:
    """Make `is_alive` true of `alive_file` while the block runs.

    On a disk this holds a shared lock, which excludes nobody and ends with the process. In S3 it rewrites the
    file as a heartbeat.
    """
    if isinstance(alive_file, Path):
        # Windows has no fcntl, and must still be able to load a model.
        import fcntl

        alive_file.parent.mkdir(parents=True, exist_ok=True)
        with alive_file.open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield
    else:
        write_json(alive_file, time.time())
        with progress.repeating(lambda: write_json(alive_file, time.time()), _SECONDS_BETWEEN_HEARTBEATS):
            yield


def is_alive(alive_file: AnyPath) -> bool:
    """Return whether a process holds the file's lock or, in S3, has rewritten the file recently."""
    import fcntl

    with suppress(FileNotFoundError):
        if not isinstance(alive_file, Path):
            return paths.age(alive_file) < SECONDS_TO_EXPIRE
        with alive_file.open("r+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


@contextmanager
def _registered(store: AnyPath, name: str) -> Iterator[None]:
    alive_file = store / "drivers" / f"{name}-{uuid.uuid4().hex[:8]}.alive"
    try:
        with keeping_alive(alive_file):
            yield
    finally:
        alive_file.unlink(missing_ok=True)


def _live_names(store: AnyPath) -> set[str]:
    return {alive_file.name.partition("-")[0] for alive_file in _alive_files(store) if is_alive(alive_file)}


def _alive_files(store: AnyPath) -> list[AnyPath]:
    return [store / "drivers" / name for name in paths.names(store / "drivers")]
