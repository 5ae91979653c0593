"""Records a training's history as one JSON line per event. Progress bars, `status` and MLflow read it."""

import io
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from propray.paths import AnyPath
from propray.store.files import atomic_write

_SECONDS_BETWEEN_UPLOADS = 10


class EventLog:
    """An append-only log of events. S3 cannot append, so there it is uploaded whole every few seconds."""

    def __init__(self, path: AnyPath) -> None:
        self._path = path
        self._pending = b""
        self._flushed = 0.0

    def append(self, step: int, metrics: Mapping[str, float]) -> None:
        # Starting on a new line keeps this event apart from one that a kill cut short.
        self._pending += b"\n" + json.dumps({"step": step, "time": time.time(), "metrics": metrics}).encode()
        if isinstance(self._path, Path) or time.time() - self._flushed > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        if isinstance(self._path, Path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(self._pending)
        elif self._pending:
            with atomic_write(self._path) as draft:
                draft.write_bytes((self._path.read_bytes() if self._path.is_file() else b"") + self._pending)
        self._pending, self._flushed = b"", time.time()


def read_events(path: AnyPath, position: int = 0) -> tuple[list[dict[str, Any]], int]:
    """Return the complete events from byte `position` on, and the position to continue from.

    A step can occur twice, because a resumed training repeats the steps after its checkpoint.
    """
    events = []
    # In S3 the history may be replaced at any moment, so it is fetched in one piece.
    with (
        suppress(FileNotFoundError),
        path.open("rb") if isinstance(path, Path) else io.BytesIO(path.read_bytes()) as file,
    ):
        file.seek(position)
        for line in file:
            with suppress(ValueError):
                events.append(json.loads(line))
                position = file.tell()
    return events, position
