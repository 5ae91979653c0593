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
def local_log_file(log: AnyPath) -> Iterator[Path]:
    """Yield a local file to append the log to.

    S3 cannot append, so a log in S3 is written to a temporary file and uploaded when the job ends.
    """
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
    """Send Ray's loggers to `path`, and yield a function that attaches the file to them again.

    The function is needed because `ray.init` removes its logger's handlers.
    """
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    handler.setLevel(logging.INFO)
    previous_handlers = {logger: logger.handlers for logger in map(logging.getLogger, _LOGGERS)}

    def attach() -> None:
        for logger in previous_handlers:
            logger.handlers = [] if logger.propagate else [handler]

    attach()
    try:
        yield attach
    finally:
        for logger, handlers in previous_handlers.items():
            logger.handlers = handlers
        handler.close()


@functools.cache
def silence_restart_notice() -> None:
    """Trigger a harmless error message of Ray's while stderr is muted, so that the user never sees it.

    Ray's core prints the error once per process, about arguments that Ray Data's actor pools pass safely. No
    setting sends it to a log, so it is triggered here by an actor that never starts.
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
