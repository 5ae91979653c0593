"""Keeps Ray's messages off the terminal, and in one file."""

import functools
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from propray.errors import ProprayError
from propray.paths import AnyPath

_LOGGERS = ("ray", "ray.data", "ray.train")


@contextmanager
def kept_as(log: AnyPath) -> Iterator[Path]:
    """A file to append to. S3 cannot append, so it gets the file when the job ends."""
    if isinstance(log, Path):
        log.parent.mkdir(parents=True, exist_ok=True)
        yield log
        return
    with tempfile.NamedTemporaryFile(prefix="propray-") as file:
        try:
            yield Path(file.name)
        finally:
            with suppress(ProprayError):
                log.upload(Path(file.name))


@contextmanager
def logging_to(path: Path) -> Iterator[Callable[[], None]]:
    """Yields what attaches the file again, since `ray.init` removes its logger's handlers."""
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    handler.setLevel(logging.INFO)
    before = {logger: logger.handlers for logger in map(logging.getLogger, _LOGGERS)}

    def attach() -> None:
        for logger in before:
            logger.handlers = [] if logger.propagate else [handler]

    attach()
    try:
        yield attach
    finally:
        for logger, handlers in before.items():
            logger.handlers = handlers
        handler.close()


@functools.cache
def spend_restart_notice() -> None:
    """Ray's core prints an error, once per process, about arguments that Ray Data's own pools pass safely.

    No setting sends it to a log, so it is drawn out here by an actor that never starts.
    """
    import ray

    class Idle:
        def __init__(self, argument: None) -> None: ...

    idle: Any = ray.remote(num_cpus=0, max_restarts=1)(Idle)
    argument = ray.put(None)
    with os.fdopen(os.dup(2), "wb") as stderr, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            ray.kill(idle.remote(argument))
        finally:
            os.dup2(stderr.fileno(), 2)
