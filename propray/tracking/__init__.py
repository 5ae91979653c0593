"""Mirrors a run into MLflow. A run never depends on what MLflow holds, so an outage only causes a warning."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propray import progress
from propray.paths import AnyPath
from propray.recipe.loading import without_password
from propray.recipe.schema import Recipe
from propray.store.files import read_json

_SECONDS_BETWEEN_SYNCS = 15
_MLFLOW_ENV_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # The next sync is the retry, and MLflow's retries would hold up the end of a run for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


@contextmanager
def mirror_to_mlflow(recipe: Recipe, state: AnyPath) -> Iterator[dict[str, str]]:
    """Replay the run's `state` file into MLflow while the block runs, and once more after it.

    The yielded dict then holds the `uri`, `experiment_id` and `run_id`, unless MLflow was never reached.
    """
    logged: dict[str, str] = {}
    if not recipe.tracking.enabled:
        yield logged
        return
    set_defaults()
    # Imported before the thread starts: two threads that import large packages at once can deadlock.
    from propray.tracking.replay import Replay

    replay: Replay | None = None
    failing = False

    def sync(last: bool = False) -> None:
        nonlocal replay, failing
        try:
            replay = replay or Replay(*_destination(recipe))
            if state.is_file():
                logged.update(replay.sync(read_json(state)))
            failing = False
        # MLflow passes on the errors of every database, HTTP and storage client beneath it.
        except Exception as error:
            if last or not failing:
                outlook = "Run the same command again to catch it up" if last else "The run goes on"
                progress.warn(f"Cannot log to MLflow: {without_password(str(error))[:200]}. {outlook}.")
            replay, failing = None, True

    try:
        with progress.repeating(sync, _SECONDS_BETWEEN_SYNCS):
            yield logged
    finally:
        sync(last=True)


def log_audit(recipe: Recipe, state: Mapping[str, Any]) -> dict[str, str] | None:
    """Log an audit where the recipe's runs are logged, and return its place, or None if it was not logged."""
    if not recipe.tracking.enabled:
        return None
    set_defaults()
    from propray.tracking.replay import Replay

    try:
        return Replay(*_destination(recipe)).sync(state)
    # MLflow passes on the errors of every database, HTTP and storage client beneath it.
    except Exception as error:
        progress.warn(f"Cannot log to MLflow: {without_password(str(error))[:200]}. Score again to log it.")
        return None


def _destination(recipe: Recipe) -> tuple[str | None, Path, str]:
    """Return the URI, the folder for a database if there is no URI, and the experiment."""
    # SQLite needs a local disk, so a remote store cannot hold the database.
    local_folder = Path(".propray" if "://" in recipe.store else recipe.store).resolve()
    return (
        recipe.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI"),
        local_folder,
        recipe.tracking.experiment,
    )


def set_defaults() -> None:
    """Set defaults for MLflow's environment variables. Call this before MLflow is imported."""
    for name, value in _MLFLOW_ENV_DEFAULTS.items():
        os.environ.setdefault(name, value)


def how_to_open(logged: dict[str, str]) -> str:
    """Return the URL or the place of the run's MLflow page, or the command that serves it."""
    if logged["uri"].startswith("http"):
        return f"{logged['uri'].rstrip('/')}/#/experiments/{logged['experiment_id']}/runs/{logged['run_id']}"
    if logged["uri"].startswith("databricks"):
        return f"run {logged['run_id']} of experiment {logged['experiment_id']} in your Databricks workspace"
    return f"MLFLOW_DISABLE_TELEMETRY=true mlflow ui --backend-store-uri {shlex.quote(logged['uri'])}"
