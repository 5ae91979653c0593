"""Lets one command at a time write to an output, on disk or in S3.

Each writer first shows that it is alive and then looks for others, so of two that start together at least one
sees the other. Showing that is also the first write, which finds an output that cannot be written.
"""

import random
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from propray import paths, progress
from propray.errors import ConfigError, failed_write
from propray.paths import AnyPath
from propray.store.drivers import SECONDS_TO_EXPIRE, is_alive, keeping_alive

WRITERS = "_writers"
_LOOKS_BEFORE_REFUSING = 3


@contextmanager
def sole_writer(folder: AnyPath, job: str, output: AnyPath | None = None) -> Iterator[None]:
    """Hold the write lock on `output`, which by default is `folder`. The lock files go in `folder`.

    `job` is a digest of what the command does. A writer with the same job is waited for, and any other is
    refused with `ConfigError`. Folders that were made for this and are still empty go afterwards.
    """
    new_folders = [folder / WRITERS]
    while isinstance(new_folders[-1], Path) and not new_folders[-1].parent.exists():
        new_folders.append(new_folders[-1].parent)
    try:
        with _acquired(folder / WRITERS, job, output or folder):
            yield
    except Exception as error:
        if message := failed_write(error, output or folder):
            raise message from None
        raise
    finally:
        for new_folder in new_folders:
            paths.remove_if_empty(new_folder)


def _acquired(folder: AnyPath, job: str, output: AnyPath) -> ExitStack:
    """Return a stack that holds the right to write until it is closed."""
    is_waiting, attempts, misses, rival_sightings = False, 0, 0, 0
    while True:
        attempts += 1
        own = folder / f"{job}-{uuid.uuid4().hex}.alive"
        with ExitStack() as stack:
            signs: list[AnyPath] = [own] if isinstance(own, Path) else [_local_twin(own), own]
            try:
                for file in signs:
                    stack.callback(_remove, file)
                    stack.enter_context(keeping_alive(file))
            except OSError as error:
                # A writer that was leaving may just have removed the folder.
                if isinstance(error, FileNotFoundError) and (misses := misses + 1) < _LOOKS_BEFORE_REFUSING:
                    continue
                raise ConfigError(
                    f"Cannot write {output}: {error.strerror}. Check the folders above it, or name another."
                ) from None
            others = [folder / name for name in paths.names(folder) - {own.name}]
            alive = [file for file in others if _is_writing(file)]
            # A writer that has just finished may have taken our file for a dead one's, before it was locked.
            if not alive and own.is_file():
                for file in others:
                    file.unlink(missing_ok=True)
                    _local_twin(file).unlink(missing_ok=True)
                return stack.pop_all()
        rival_sightings += any(not file.name.startswith(f"{job}-") for file in alive)
        if rival_sightings == _LOOKS_BEFORE_REFUSING:
            expiry = f" If it was killed, that shows within {SECONDS_TO_EXPIRE} seconds."
            raise ConfigError(
                f"Another propray command is writing to {output}. Wait for it, or name another output."
                + ("" if isinstance(folder, Path) else expiry)
            )
        if attempts > _LOOKS_BEFORE_REFUSING and not is_waiting:
            is_waiting = True
            progress.note(f"The same command is already writing to {output}. Waiting for it to end.")
        time.sleep(random.SystemRandom().uniform(0, 2 if is_waiting else 0.2))


def _remove(file: AnyPath) -> None:
    with suppress(OSError):
        file.unlink()


def _is_writing(file: AnyPath) -> bool:
    twin = _local_twin(file)
    return is_alive(twin if twin.is_file() else file)


def _local_twin(file: AnyPath) -> Path:
    """Return the file that a writer to S3 locks on its own machine, where its death then shows at once."""
    return Path(tempfile.gettempdir(), f"propray-{file.name}")
