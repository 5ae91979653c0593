"""Records the state of each run, which `status` shows and tracking replays."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propray import paths
from propray.paths import AnyPath, to_path
from propray.recipe.tasks import LOWER_IS_BETTER
from propray.store.drivers import is_alive, keeping_alive
from propray.store.events import read_events
from propray.store.files import read_json, write_json

FORMAT = 1


class RunLog:
    """The writer of a run's state file, `STORE/runs/ID.json`.

    A sweep has such a file too, whose `cells` name the files of its runs.
    """

    def __init__(self, store: AnyPath, run_id: str, **fields: Any) -> None:
        self.path = store / "runs" / f"{run_id}.json"
        self._state = {"format": FORMAT, "id": run_id, "models": {}, **fields}
        self._lock = threading.Lock()
        output = to_path(fields["output"])
        names = [str(output)]
        if isinstance(output, Path) and isinstance(store, Path):
            # The relative path still holds if the output and the store are moved together.
            names.append(os.path.relpath(output, store))
        self._state.update(stages=[], outputs=[[socket.gethostname(), name] for name in names])

    def __getitem__(self, name: str) -> Any:
        return self._state[name]

    def get(self, name: str, default: Any) -> Any:
        return self._state.get(name, default)

    def fail(self, error: str) -> None:
        self.update(status="failed", error=error)

    def update(self, **fields: Any) -> None:
        with self._lock:
            self._state.update(fields, updated=time.time())
            # `clean` relies on these lists, so they keep what earlier and other drivers of this run added.
            stored = read_json(self.path) if self.path.is_file() else {}
            for name in ("stages", "outputs"):
                self._state[name] += [item for item in stored.get(name, ()) if item not in self._state[name]]
            write_json(self.path, self._state)

    def uses(self, *stages: AnyPath) -> None:
        """Record that the run uses these stage folders. They are written with the next update."""
        names = {"/".join(str(folder).split("/")[-3:]) for folder in stages}
        self._state["stages"] = sorted({*self._state["stages"], *names})

    def update_model(self, name: str, **fields: Any) -> None:
        self._state["models"].setdefault(name, {}).update(fields)
        self.update()

    @contextmanager
    def running(self, **fields: Any) -> Iterator[None]:
        """Mark the run as running during the block, and then as finished, failed or stopped."""
        with keeping_alive(self.path.with_suffix(".alive")):
            self.update(status="running", doing="starting", **fields)
            try:
                yield
            except BaseException as error:
                self.update(status="failed" if isinstance(error, Exception) else "stopped", error=str(error))
                raise
            if self["status"] == "running":
                self.update(status="finished", doing=None)


def read_runs(store: AnyPath) -> list[dict[str, Any]]:
    """Return every run's state, oldest first. A run whose driver was killed has the status `stopped`."""
    runs = []
    for path in (store / "runs" / name for name in paths.names(store / "runs") if name.endswith(".json")):
        alive = is_alive(path.with_suffix(".alive"))
        state = read_json(path)
        if state["status"] == "running" and not alive:
            state["status"] = "stopped"
        runs.append(state)
    return sorted(runs, key=lambda state: state["updated"])


def summarise_run(state: dict[str, Any]) -> dict[str, Any]:
    """Return the summary that `status` shows for a run or a sweep."""
    models = list(state["models"].values())
    results = [model["result"] for model in models if "result" in model]
    scores = [result["dev"]["score"] for result in results if result["dev"] and result["role"] != "member"]
    is_error = any(result["dev"] and result["dev"]["metric"] in LOWER_IS_BETTER for result in results)
    detail = state["error"] if state["status"] == "failed" else state["doing"]
    latest = models[-1] if models else {}
    if state["status"] != "failed" and "steps" in latest and "result" not in latest:
        events, _ = read_events(to_path(latest["events"]))
        detail += f", step {events[-1]['step'] if events else 0:,} of {latest['steps']:,}"
    if state["status"] == "stopped":
        detail = f"stopped while {detail}. Run it again to resume."
    return {
        **{key: state[key] for key in ("id", "name", "status", "updated", "output")},
        "part_of": state.get("part_of"),
        "done": state.get("done", len(results)),
        "total": state["total"],
        "unit": "cells" if "cells" in state else "models",
        "dev_score": (min if is_error else max)(scores, default=state.get("dev_score")),
        "detail": detail,
    }
