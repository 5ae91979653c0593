"""Which drivers are at work on a store. Any number may be, but none starts while `clean` is removing."""

import fcntl
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from propray import paths, progress
from propray.paths import AnyPath
from propray.store.files import write_json

DRIVER = uuid.uuid4().hex[:8]
"""This process, in the names of its attempts."""
_CLEANER = "clean"
_SECONDS_BETWEEN_BEATS = 20


@contextmanager
def driving(store: AnyPath) -> Iterator[None]:
    # Both sides sign in before they look for the other, so at least one of them sees it.
    with _signed_in(store, DRIVER):
        if _CLEANER in _present(store):
            progress.note(f"Waiting for `propray clean` to finish with {store}.")
            while _CLEANER in _present(store):
                time.sleep(1)
        yield


@contextmanager
def cleaning(store: AnyPath) -> Iterator[set[str]]:
    """Yields the drivers at work."""
    with _signed_in(store, _CLEANER):
        yield drivers(store)


def drivers(store: AnyPath) -> set[str]:
    return _present(store) - {_CLEANER}


def dead_signs(store: AnyPath) -> list[AnyPath]:
    """Of killed drivers."""
    return [sign for sign in _signs(store) if not is_alive(sign)]


@contextmanager
def keeping_alive(sign: AnyPath) -> Iterator[None]:
    """By a shared lock, which excludes nobody and ends with the process, or in S3 by a heartbeat."""
    if isinstance(sign, Path):
        sign.parent.mkdir(parents=True, exist_ok=True)
        with sign.open("a+") as alive:
            fcntl.flock(alive, fcntl.LOCK_SH)
            yield
    else:
        write_json(sign, time.time())
        with progress.repeating(lambda: write_json(sign, time.time()), _SECONDS_BETWEEN_BEATS):
            yield


def is_alive(sign: AnyPath) -> bool:
    with suppress(FileNotFoundError):
        if not isinstance(sign, Path):
            return paths.age(sign) < 4 * _SECONDS_BETWEEN_BEATS
        with sign.open("r+") as alive:
            try:
                fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


@contextmanager
def _signed_in(store: AnyPath, name: str) -> Iterator[None]:
    sign = store / "drivers" / f"{name}-{uuid.uuid4().hex[:8]}.alive"
    try:
        with keeping_alive(sign):
            yield
    finally:
        sign.unlink(missing_ok=True)


def _present(store: AnyPath) -> set[str]:
    return {sign.name.partition("-")[0] for sign in _signs(store) if is_alive(sign)}


def _signs(store: AnyPath) -> list[AnyPath]:
    return [store / "drivers" / name for name in paths.names(store / "drivers")]
