"""Stores every reply of a language model, and counts the requests against their cap."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from propray import paths
from propray.errors import ConfigError
from propray.models.teachers.prompts import Reply
from propray.paths import AnyPath
from propray.store.files import digest, read_json, write_json


class NotCharged(Exception):
    """The server refused a request or could not be reached, so the request costs nothing."""


class Ledger:
    """The replies to one model and prompt, as one file each.

    A request leaves a file from before it is sent until its reply is stored. So the number of files is the
    number of requests, whatever was killed.
    """

    def __init__(self, folder: AnyPath, max_requests: int) -> None:
        self._folder, self._max_requests = folder, max_requests
        self._names = {name for name in paths.names(folder) if not name.startswith(".")}
        self._sent, self._lock = len(self._names), threading.Lock()

    def has(self, text: str, attempt: int) -> bool:
        return _file_name(text, attempt) in self._names

    def read(self, text: str, attempt: int) -> Reply:
        return Reply(**read_json(self._folder / _file_name(text, attempt)))

    def write(self, text: str, attempt: int, reply: Reply) -> None:
        # A reply may hold half of a character, which UTF-8 cannot.
        content = reply.content.encode(errors="replace").decode()
        write_json(self._folder / _file_name(text, attempt), {"content": content, "tokens": reply.tokens})

    def check_room(self, requests: int) -> None:
        """Refuse work that needs more requests than the cap has left."""
        if self._sent + requests > self._max_requests:
            raise ConfigError(
                f"The language model has had {self._sent:,} requests with this prompt, and {requests:,} more "
                f"would pass the cap of {self._max_requests:,}. Raise method.teacher.llm.max_requests, or "
                "for `tag` --llm-max-requests. The answers so far are kept."
            )

    @contextmanager
    def request(self) -> Iterator[None]:
        """Count the request that the block sends. The block either stores its reply, or raises."""
        with self._lock:
            self.check_room(1)
            self._sent += 1
        marker = self._folder / f"{uuid.uuid4().hex}.sent"
        write_json(marker, {})
        try:
            yield
        except NotCharged:
            marker.unlink()
            with self._lock:
                self._sent -= 1
            raise
        marker.unlink()


def _file_name(text: str, attempt: int) -> str:
    return f"{digest(text)}-{attempt}.json"
