"""The state of each run, as `status` shows it and tracking replays it."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propray.store.events import read_events
from propray.store.files import read_json, write_json

FORMAT = 1


class RunLog:
    """Keeps `STORE/runs/ID.json` up to date."""

    def __init__(self, store: Path, run_id: str, **fields: Any) -> None:
        self.path = store / "runs" / f"{run_id}.json"
        self._state = {"format": FORMAT, "id": run_id, "models": [], **fields}

    def update(self, **fields: Any) -> None:
        self._state.update(fields, updated=time.time())
        write_json(self.path, self._state)

    def update_model(self, iteration: int, **fields: Any) -> None:
        models = self._state["models"]
        if iteration == len(models):
            models.append({"iteration": iteration})
        models[iteration].update(fields)
        self.update()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Record how the block ends. The shared lock excludes no run; it shows that the driver is alive."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.with_suffix(".alive").open("a+") as alive:
            fcntl.flock(alive, fcntl.LOCK_SH)
            self.update(status="running", doing="starting")
            try:
                yield
            except BaseException as error:
                self.update(status="failed" if isinstance(error, Exception) else "stopped", error=str(error))
                raise
            self.update(status="finished", doing=None)


def read_runs(store: Path) -> list[dict[str, Any]]:
    """Every run's state, oldest first. One whose driver was killed is `stopped`."""
    runs = []
    for path in (store / "runs").glob("*.json"):
        alive = _is_alive(path)
        state = read_json(path)
        if state["status"] == "running" and not alive:
            state["status"] = "stopped"
        runs.append(state)
    return sorted(runs, key=lambda state: state["updated"])


def _is_alive(path: Path) -> bool:
    with path.with_suffix(".alive").open("a+") as alive:
        try:
            fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def summarise_run(state: dict[str, Any]) -> dict[str, Any]:
    """What `status` says of a run."""
    scores = [model["result"]["dev"]["f1"] for model in state["models"] if "result" in model]
    detail = state["error"] if state["status"] == "failed" else state["doing"]
    latest = state["models"][-1] if state["models"] else {}
    if state["status"] != "failed" and "steps" in latest and "result" not in latest:
        events, _ = read_events(Path(latest["events"]))
        detail += f", step {events[-1]['step'] if events else 0:,} of {latest['steps']:,}"
    if state["status"] == "stopped":
        detail = f"stopped while {detail}. Run it again to resume."
    return {
        **{key: state[key] for key in ("id", "name", "status", "updated", "output")},
        "models_done": len(scores),
        "models": state["params"]["method"]["iterations"] + 1,
        "dev_f1": max(scores, default=None),
        "detail": detail,
    }
