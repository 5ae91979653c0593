"""The `status` and `clean` commands."""

import os
from typing import Any

from propray.api.inputs import PathLike
from propray.api.submit import submitted_jobs
from propray.errors import ConfigError, suggest
from propray.paths import to_path
from propray.store import gc
from propray.store.runs import read_runs, summarise_run


def status(
    name: str | None = None, store: PathLike = ".propray", address: str | None = None
) -> dict[str, Any]:
    """Return the state of the store's runs and of the submitted jobs, or only of those called `name`."""
    store = os.fspath(store)
    all_runs = [summarise_run(state) for state in read_runs(to_path(store))]
    jobs = submitted_jobs(address)
    if not name:
        # A sweep's cells are listed only when the sweep is named.
        return {"store": store, "runs": [run for run in all_runs if not run["part_of"]], "jobs": jobs}
    normalised_name = name.replace("/", "-")
    ids = {run["id"] for run in all_runs if normalised_name in (run["name"], run["id"])}
    runs = [run for run in all_runs if run["id"] in ids or run["part_of"] in ids]
    jobs = [job for job in jobs if normalised_name in (job["id"], job["id"].rpartition("-")[0])]
    if not runs and not jobs:
        names = {run["name"] for run in all_runs}
        hint = suggest(name, names) if names else "Name another store with --store."
        raise ConfigError(f"There is no run {name} in {store}. {hint}")
    return {"store": store, "runs": runs, "jobs": jobs}


def clean(store: PathLike = ".propray", keep_days: float = 7, dry_run: bool = False) -> dict[str, Any]:
    """Remove abandoned attempts, and the stages that no running job or kept result needs."""
    return gc.clean(to_path(store), keep_days, dry_run)
