"""Brings MLflow up to date with a run's state and events. Doing so twice logs nothing twice."""

import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, pyfunc  # noqa: F401  (Imported here and not first in a thread.)
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from propray.errors import ConfigError
from propray.models.folder import asks_language_model
from propray.paths import AnyPath, to_path
from propray.recipe.loading import without_password
from propray.store.events import read_events
from propray.store.files import read_json
from propray.tracking.connection import check_database, experiment_name
from propray.tracking.pyfunc import save_pyfunc

_STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}
# This tag makes MLflow's UI open the experiment on its training runs.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_NGRAM_FIGURES = ("held_out", "cascade", "mined", "megabytes_per_second", "teacher_megabytes_per_second")
_MAX_KEY_LENGTH = 250
_MAX_VALUE_LENGTH = 6000


@dataclass
class _Mirror:
    """A local record of what one MLflow run already holds, so that nothing is logged twice."""

    id: str
    status: str
    params: set[str]
    points: set[tuple[str, int]] = field(default_factory=set)
    events_read: int = 0


class Replay:
    """A connection to one MLflow experiment. Without a `uri`, it uses an SQLite database in `store`."""

    def __init__(self, uri: str | None, store: Path, experiment: str) -> None:
        self._uri = uri or f"sqlite:///{store / 'mlflow.db'}"
        self._mirrors: dict[str, _Mirror] = {}
        self._finished_cells: set[AnyPath] = set()
        store.mkdir(parents=True, exist_ok=True)
        check_database(self._uri)
        experiment = experiment_name(self._uri, experiment)
        # Two processes that create one new database's tables at once break it.
        with FileLock(store / "mlflow.lock"):
            self._client = MlflowClient(self._uri)
            # A server has its own place for artifacts; a database would put them in the current folder.
            artifacts = (store / "mlflow-artifacts").as_uri() if self._uri.startswith("sqlite") else None
            self._experiment = self._find_or_create_experiment(experiment, artifacts)

    def sync(self, state: Mapping[str, Any]) -> dict[str, str]:
        """Log what is new in the state of a run, a sweep or an audit, and return where it is in MLflow."""
        check_database(self._uri)
        if "audit" in state:
            run = self._sync_audit(state)
        else:
            run = self._sync_sweep(state) if "cells" in state else self._sync_run(state, {})
        return {"uri": without_password(self._uri), "experiment_id": self._experiment, "run_id": run.id}

    def _sync_sweep(self, state: Mapping[str, Any]) -> _Mirror:
        parent = self._find_or_create_run(state["id"], state["name"], {})
        for path in map(to_path, state["cells"].values()):
            if path not in self._finished_cells and path.is_file():
                cell = read_json(path)
                # After an interrupt, cells that were running had no time to record that they stopped.
                if cell["status"] == "running":
                    cell["status"] = "running" if state["status"] == "running" else "stopped"
                self._sync_run(cell, {"mlflow.parentRunId": parent.id})
                if cell["status"] == "finished":
                    self._finished_cells.add(path)
        if result := state.get("sweep"):
            verdict = result["verdict"]
            for file in result["files"]:
                self._client.log_text(parent.id, to_path(file).read_text("utf-8"), to_path(file).name)
            self._client.set_tag(parent.id, "mlflow.note.content", _escape_markdown(verdict["sentence"]))
            self._client.set_tag(parent.id, "propray.verdict", verdict["answer"])
            self._log_if_changed(parent, {key: verdict[key] for key in ("gain", "low", "high")}, "verdict/")
        self._log(parent, state["params"], [], _STATUS[state["status"]])
        return parent

    def _sync_audit(self, state: Mapping[str, Any]) -> _Mirror:
        run, result = self._find_or_create_run(state["id"], state["name"], {}), state["audit"]
        self._client.log_text(run.id, to_path(result["page"]).read_text("utf-8"), "audit.html")
        self._client.log_dict(run.id, result, "audit.json")
        self._client.set_tag(run.id, "propray.cut", result["cut"] or "")
        self._log_if_changed(run, result, "audit/")
        self._log(run, state["params"], [], "FINISHED")
        return run

    def _log_if_changed(self, run: _Mirror, figures: Mapping[str, Any], prefix: str) -> None:
        """Log new figures at a further step. A sweep or an audit can grow, and MLflow shows the last step."""
        step = max((step + 1 for key, step in run.points if key.startswith(prefix)), default=0)
        points, latest = _metric_points(figures, step, prefix), self._client.get_run(run.id).data.metrics
        if any(latest.get(point.key) != point.value for point in points):
            self._log(run, {}, points, run.status)

    def _sync_run(self, state: Mapping[str, Any], tags: dict[str, str]) -> _Mirror:
        new = state["id"] not in self._mirrors
        parent = self._find_or_create_run(state["id"], state["name"], tags)
        if new:
            self._client.log_text(parent.id, without_password(state["recipe"]), "recipe.yaml")
        points = []
        for name, model in state["models"].items():
            self._sync_model(state, name, parent)
            if "result" in model:
                entry = model["result"]
                kind = entry["role"] if entry["role"] in ("control", "ensemble") else "iteration"
                prefix = "".join(f"{part}/" for part in (entry["variant"], kind) if part)
                points += _metric_points(_logged_figures(entry), model["iteration"], prefix)
        if result := state.get("result"):
            best = {key: result[key] for key in ("dev", "test", "best_iteration")}
            best["baseline"] = result.get("baseline")
            points += _metric_points(best, 0)
            self._client.log_dict(parent.id, result, "result.json")
            self._client.set_tag(parent.id, "propray.model", result["model"])
            self._client.set_tag(parent.id, "propray.dev_selected", result["dev_selected"])
        params = {**state["params"], "setting": state.get("setting", {})}
        self._log(parent, params, points, _STATUS[state["status"]])
        # The model is uploaded last, so that the scores are logged even if the upload fails.
        if result and state.get("log_model") and not asks_language_model(to_path(result["model"])):
            self._log_model(parent.id, to_path(result["model"]), state["register_as"])
        return parent

    def _log_model(self, run_id: str, model: AnyPath, name: str | None) -> None:
        """Upload the model, and register it under `name` if there is one.

        A run's id identifies its recipe and inputs, so its model is uploaded only once.
        """
        client = self._client
        run = client.get_run(run_id)
        if "propray.pyfunc" not in run.data.tags:
            with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
                save_pyfunc(model, Path(scratch, "model"))
                client.log_artifacts(run_id, f"{scratch}/model", "model")
            client.set_tag(run_id, "propray.pyfunc", f"runs:/{run_id}/model")
        if name and run.data.tags.get("propray.registered") != name:
            with suppress(MlflowException):
                client.create_registered_model(name)
            client.create_model_version(name, f"{run.info.artifact_uri}/model", run_id)
            client.set_tag(run_id, "propray.registered", name)

    def _sync_model(self, state: Mapping[str, Any], name: str, parent: _Mirror) -> None:
        model = state["models"][name]
        child = self._find_or_create_run(f"{state['id']}/{name}", name, {"mlflow.parentRunId": parent.id})
        events, events_read = read_events(to_path(model["events"]), child.events_read)
        points = [
            Metric(_safe_key(key), value, int(event["time"] * 1000), event["step"])
            for event in events
            for key, value in event["metrics"].items()
        ]
        params = {"iteration": model["iteration"], **model["params"]}
        if result := model.get("result"):
            points += _metric_points(_logged_figures(result), result["training"]["steps"])
            params["picked"] = result["operating_point"]
        self._log(child, params, points, "FINISHED" if result else _STATUS[state["status"]])
        child.events_read = events_read

    def _find_or_create_experiment(self, name: str, artifacts: str | None) -> str:
        if experiment := self._client.get_experiment_by_name(name):
            if experiment.lifecycle_stage != "active":
                raise ConfigError(f"the experiment {name} is deleted. Restore it, or set tracking.experiment")
            return experiment.experiment_id
        try:
            return self._client.create_experiment(name, artifacts, _EXPERIMENT_TAGS)
        except MlflowException:
            # Another driver may have made it meanwhile.
            if experiment := self._client.get_experiment_by_name(name):
                return experiment.experiment_id
            raise

    def _find_or_create_run(self, key: str, name: str, tags: dict[str, str]) -> _Mirror:
        """Return the mirror of the MLflow run tagged with `key`, and create the run if there is none."""
        if key not in self._mirrors:
            client = self._client
            matches = client.search_runs([self._experiment], f"tags.`propray.run` = '{key}'", max_results=1)
            run = (
                matches[0]
                if matches
                else client.create_run(self._experiment, None, {"propray.run": key, **tags}, name)
            )
            run_id = run.info.run_id
            points = {
                (key, point.step)
                for key in run.data.metrics
                for point in client.get_metric_history(run_id, key)
            }
            self._mirrors[key] = _Mirror(run_id, run.info.status, set(run.data.params), points)
        return self._mirrors[key]

    def _log(self, mirror: _Mirror, params: Mapping[str, Any], points: list[Metric], status: str) -> None:
        """Log the parameters and metric points that the run does not hold yet, and update its status.

        MLflow refuses to change a parameter, so the first value is kept, such as the first worker count.
        """
        new_params = [
            Param(_safe_key(key), without_password(str(value))[:_MAX_VALUE_LENGTH])
            for key, value in _flatten(params, ".")
            if _safe_key(key) not in mirror.params
        ]
        new_points = {
            (point.key, point.step): point for point in points if (point.key, point.step) not in mirror.points
        }
        if new_params or new_points:
            self._client.log_batch(mirror.id, metrics=list(new_points.values()), params=new_params)
        mirror.params.update(param.key for param in new_params)
        mirror.points.update(new_points)
        if status != mirror.status:
            if status == "RUNNING":
                self._client.update_run(mirror.id, status)
            else:
                self._client.set_terminated(mirror.id, status)
            mirror.status = status


def _escape_markdown(text: str) -> str:
    return re.sub(r"[][\\`*_<>&!]", r"\\\g<0>", text)


def _safe_key(key: str) -> str:
    """Return the key in a form that MLflow accepts.

    MLflow refuses most punctuation in a key, and anything that reads as a path out of a folder.
    """
    return "/".join(re.sub(r"[^\w .:-]|^\.+$", "_", part) or "_" for part in key.split("/"))[:_MAX_KEY_LENGTH]


def _logged_figures(entry: Mapping[str, Any]) -> dict[str, Any]:
    training = {
        key: entry["training"][key] for key in ("steps", "best_step", "seconds", "examples_per_second")
    }
    training |= {f"{source}_drawn": entry["training"]["drawn"][source] for source in ("gold", "silver")}
    training |= {key: entry["training"].get(key) for key in _NGRAM_FIGURES}
    return {"dev": entry["dev"], "test": entry["test"], "silver": entry["silver"], "training": training}


def _metric_points(tree: Mapping[str, Any], step: int, prefix: str = "") -> list[Metric]:
    """Return an MLflow metric at `step` for each number in the nested mapping, keyed by its path."""
    now = int(time.time() * 1000)
    return [
        Metric(_safe_key(prefix + key), value, now, step)
        for key, value in _flatten(tree, "/")
        if isinstance(value, int | float)
    ]


def _flatten(tree: Mapping[str, Any], separator: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, separator, f"{prefix}{key}{separator}")
        else:
            yield f"{prefix}{key}", value
