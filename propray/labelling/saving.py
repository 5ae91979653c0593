"""Holds a user's file of answers, which is replaced in one step whenever an answer changes."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from propray import paths
from propray.errors import ConfigError, ProprayError
from propray.outputs.lock import sole_writer
from propray.outputs.manifest import hidden_folder
from propray.paths import AnyPath


class HeldFile:
    """A file whose write lock this process holds. Other programs may still change it, which is noticed."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, Path(str(hidden_folder(path)))
        self._version: object = "unread"

    @contextmanager
    def reading_if_changed(self) -> Iterator[bool]:
        """Yield whether the file is new to this process. It counts as read if the block succeeds."""
        version = self._current_version()
        yield version != self._version
        self._version = version

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty file of the same name, which has taken the file's place when the block has ended."""
        draft = self.folder / "draft" / self.path.name
        try:
            draft.parent.mkdir(0o700, parents=True, exist_ok=True)
            draft.write_bytes(b"")
            yield draft
            if self.path.exists():
                shutil.copymode(self.path, draft)
            _sync(draft)
            draft.replace(self.path)
            # The new name survives a power cut only once its folder is synced too.
            _sync(self.path.parent)
        except OSError as error:
            raise ProprayError(
                f"Cannot write {self.path}: {error.strerror}. The earlier answers are kept. Put that right, "
                "and answer again."
            ) from None
        finally:
            shutil.rmtree(draft.parent, ignore_errors=True)
        self._version = self._current_version()

    def _current_version(self) -> object:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def holding(path: AnyPath) -> Iterator[HeldFile]:
    """Hold the write lock on the file. A second command on it is refused with `ConfigError`."""
    if not isinstance(path := paths.resolved(path), Path) or path.is_dir():
        raise ConfigError(f"Cannot save answers in {path}. Name a file on this machine.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ConfigError(f"{path} is read-only. Make it writable, or name a copy of it.")
    with sole_writer(hidden_folder(path), uuid.uuid4().hex, path):
        yield HeldFile(path)
