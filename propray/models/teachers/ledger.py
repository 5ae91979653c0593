"""Stores every reply of a language model, and counts the requests against their cap."""

import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from propray import paths
from propray.errors import ConfigError
from propray.models.teachers.prompts import Prompt, Reply
from propray.paths import AnyPath
from propray.store.files import digest, read_json, write_json

ANSWERS = "answers"
"""The store's folder of ledgers."""
_ONE_BATCH_AT_A_TIME = threading.Lock()


class NotCharged(Exception):
    """The server refused a request or could not be reached, so the request costs nothing."""


class Ledger:
    """The replies to one model and prompt, as one file each.

    A request leaves a file from before it is sent until its reply is stored. So the number of files is the
    number of requests, whatever was killed.
    """

    def __init__(self, answers: AnyPath, model: str, prompt: Prompt, max_requests: int) -> None:
        self._folder, self.max_requests = answers / digest(model, asdict(prompt)), max_requests
        self._lock = threading.Lock()
        self._read_names()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other threads and, on a disk, other processes from asking, so that all share the limits."""
        folder = self._folder
        with _ONE_BATCH_AT_A_TIME, FileLock(f"{folder}.lock") if isinstance(folder, Path) else nullcontext():
            self._read_names()
            yield

    def _read_names(self) -> None:
        self._names = {name for name in paths.names(self._folder) if not name.startswith(".")}
        self.sent = len(self._names)

    def has(self, text: str, attempt: int) -> bool:
        return _file_name(text, attempt) in self._names

    def read(self, text: str, attempt: int) -> Reply:
        return Reply(**read_json(self._folder / _file_name(text, attempt)))

    def write(self, text: str, attempt: int, reply: Reply) -> None:
        # A reply may hold half of a character, which UTF-8 cannot.
        content = reply.content.encode(errors="replace").decode()
        write_json(self._folder / _file_name(text, attempt), {"content": content, "tokens": reply.tokens})

    def check_room_for(self, texts: Iterable[str]) -> None:
        """Refuse texts that need more requests than the cap has left, even if none is asked about again."""
        self._check_room(sum(not self.has(text, 0) for text in set(texts)))

    def _check_room(self, requests: int) -> None:
        if requests and self.sent + requests > self.max_requests:
            raise ConfigError(
                f"The language model has had {self.sent:,} requests with this prompt, and {requests:,} more "
                f"would pass the cap of {self.max_requests:,}. Label fewer rows, or raise "
                "method.teacher.llm.max_requests, which for `tag` is --llm-max-requests. "
                "The answers so far are kept."
            )

    @contextmanager
    def request(self) -> Iterator[None]:
        """Count the request that the block sends. The block either stores its reply, or raises."""
        with self._lock:
            self._check_room(1)
            self.sent += 1
        marker = self._folder / f"{uuid.uuid4().hex}.sent"
        write_json(marker, {})
        try:
            yield
        except NotCharged:
            marker.unlink()
            with self._lock:
                self.sent -= 1
            raise
        marker.unlink()


def _file_name(text: str, attempt: int) -> str:
    return f"{digest(text)}-{attempt}.json"
