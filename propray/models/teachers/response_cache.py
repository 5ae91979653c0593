"""Stores every answer of a language model, and counts the requests against their cap.

`KEY` is the digest of a model's name and a prompt. Each server has the folder `KEY-SERVER`, with the manifest
`KEY-SERVER.json` beside it. Format 1 had the one folder `KEY`, which does not say what server answered. It is
never written to, and belongs to the first server that is used with it.
"""

import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from propray import paths, progress
from propray.errors import ConfigError, first_few
from propray.models.teachers.prompts import Prompt, Reply
from propray.paths import AnyPath
from propray.recipe.teacher import Endpoint
from propray.store.files import digest, read_json, write_json

FORMAT = 2
ANSWERS = "answers"
"""The store's folder of response caches."""
ATTEMPTS = 3
"""The number of unusable answers after which a text is set aside."""
_ONE_BATCH_AT_A_TIME = threading.Lock()


class ResponseCache:
    """The answers of one server's model to one prompt, as one file each.

    A request leaves a file from before it is sent until its answer is stored, and for good if it brings none.
    So the number of files is the number of requests, whatever was killed.
    """

    def __init__(self, answers: AnyPath, endpoint: Endpoint, model: str, prompt: Prompt) -> None:
        self._answers, self._key, self._model = answers, digest(model, asdict(prompt)), model
        self._server, self.max_requests = endpoint.server, endpoint.max_requests
        self._name = f"{self._key}-{digest(self._server)}"
        self._lock = threading.Lock()
        self.loaded_file: str | None = None
        """The file that llama.cpp had loaded when it gave these answers."""
        self._list_files()

    @contextmanager
    def exclusive(self, loaded_file: str | None) -> Iterator[None]:
        """Keep other threads and, on a disk, other processes from asking, so that all share the limits."""
        lock = self._answers / f"{self._key}.lock"
        with _ONE_BATCH_AT_A_TIME, FileLock(lock) if isinstance(lock, Path) else nullcontext():
            self._list_files()
            self.check_loaded_file(loaded_file)
            self.loaded_file = self.loaded_file or loaded_file
            if not self._manifest:
                self._say_whose_answers_are_used()
            yield
            self._write_manifest()

    def _list_files(self) -> None:
        manifests = {
            name.removesuffix(".json"): read_json(self._answers / name)
            for name in paths.names(self._answers)
            if name.startswith(f"{self._key}-") and name.endswith(".json")
        }
        self._manifest: dict[str, Any] = manifests.pop(self._name, {})
        if self._manifest.get("format", FORMAT) > FORMAT:
            raise ConfigError(f"{self._answers} holds answers of a later propray. Upgrade it.")
        self.loaded_file = self._manifest.get("loaded_file")
        self._other_servers = sorted(other["server"] for other in manifests.values())
        is_taken = any(other.get("owns_format_1") for other in manifests.values())
        self._format_1_names = set() if is_taken else _visible_names(self._answers / self._key)
        self._names = _visible_names(self._answers / self._name)
        self.sent = len(self._names) + len(self._format_1_names)

    def _say_whose_answers_are_used(self) -> None:
        if self._format_1_names:
            progress.note(
                f"The stored answers of {self._model} name no server, and are taken for those of "
                f"{self._server}."
            )
        elif self._other_servers:
            progress.warn(
                f"The stored answers of {self._model} came from {first_few(self._other_servers)}, so "
                f"{self._server} is asked anew. If the server has only moved, put its first URL in "
                "method.teacher.llm.moved_from, which for `tag` is --llm-moved-from."
            )

    def _write_manifest(self) -> None:
        manifest = {
            "format": FORMAT,
            "server": self._server,
            "model": self._model,
            "loaded_file": self.loaded_file,
            "owns_format_1": bool(self._format_1_names),
        }
        with self._lock:
            if manifest != self._manifest:
                write_json(self._answers / f"{self._name}.json", manifest)
                self._manifest = manifest

    def check_loaded_file(self, loaded_file: str | None) -> None:
        """Refuse to take one file's answers for another's. llama.cpp answers under any model name."""
        if loaded_file and self.loaded_file and loaded_file != self.loaded_file:
            raise ConfigError(
                f"{self._server} has loaded {loaded_file}, but the stored answers of {self._model} came from "
                f"{self.loaded_file}. Load that file again, or give this one another model name."
            )

    def read(self, text: str, attempt: int) -> Reply | None:
        """Return the stored answer, or None if the server has yet to be asked for it."""
        name = _file_name(text, attempt)
        if name not in self._names and name not in self._format_1_names:
            return None
        reply = Reply(**read_json(self._answers / (self._name if name in self._names else self._key) / name))
        # Format 1 also holds faults, as empty replies and unfinished thoughts.
        return reply if reply.answer else None

    def has_answer(self, text: str) -> bool:
        return any(self.read(text, attempt) for attempt in range(ATTEMPTS))

    def write(self, text: str, attempt: int, reply: Reply, marker: AnyPath) -> None:
        """Store an answer, whose file then stands for its request in place of `marker`."""
        self._write_manifest()
        write_json(
            self._answers / self._name / _file_name(text, attempt),
            {"content": reply.content, "tokens": reply.tokens},
        )
        marker.unlink()

    def check_room_for(self, texts: Iterable[str]) -> None:
        """Refuse texts that need more requests than the cap has left, even if none is asked about again."""
        new = [text for text in set(texts) if _file_name(text, 0) not in self._names]
        if self.sent + len(new) > self.max_requests:
            self._check_room(sum(not self.has_answer(text) for text in new))

    def _check_room(self, requests: int) -> None:
        if requests and self.sent + requests > self.max_requests:
            raise ConfigError(
                f"The language model has had {self.sent:,} requests with this prompt, and {requests:,} more "
                f"would pass the cap of {self.max_requests:,}. Label fewer rows, or raise "
                "method.teacher.llm.max_requests, which for `tag` is --llm-max-requests. "
                "The answers so far are kept."
            )

    def count_request(self) -> AnyPath:
        """Count a request that is about to be sent, and return the file that stands for it."""
        with self._lock:
            self._check_room(1)
            self.sent += 1
        marker = self._answers / self._name / f"{uuid.uuid4().hex}.sent"
        write_json(marker, {})
        return marker

    def discount_request(self, marker: AnyPath) -> None:
        """Take back a request that cost nothing, as the server refused it or could not be reached."""
        marker.unlink()
        with self._lock:
            self.sent -= 1


def _visible_names(folder: AnyPath) -> set[str]:
    return {name for name in paths.names(folder) if not name.startswith(".")}


def _file_name(text: str, attempt: int) -> str:
    return f"{digest(text)}-{attempt}.json"
