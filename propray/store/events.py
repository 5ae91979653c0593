"""A training's history, one JSON line per event. Progress bars, `status` and MLflow all read it."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def append_event(path: Path, step: int, metrics: Mapping[str, float]) -> None:
    with path.open("a", encoding="utf-8") as file:
        # Starting on a new line keeps this event apart from one that a kill cut short.
        file.write("\n" + json.dumps({"step": step, "time": time.time(), "metrics": metrics}))


def read_events(path: Path, position: int = 0) -> tuple[list[dict[str, Any]], int]:
    """The whole events from byte `position` on, and the position to go on from.

    A step can occur twice: a resumed training repeats the steps after its checkpoint.
    """
    events = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(position)
        for line in file:
            with suppress(ValueError):
                events.append(json.loads(line))
                position = file.tell()
    return events, position
