"""Turns a command for this machine into a job that needs nothing from it, and remembers where jobs went."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from propray import progress
from propray.backends.ray_jobs import Jobs
from propray.controller.gold import read_gold
from propray.controller.outputs import check_output, check_sweep_output
from propray.controller.shipping import Shipment, with_moved
from propray.controller.tagging.output import work_folder
from propray.errors import ConfigError
from propray.inference.model_folder import find_model, is_classifier
from propray.paths import Place, S3Path, check_bucket, place
from propray.recipe.cells import cells_of, with_grid
from propray.recipe.data import Source
from propray.recipe.loading import load_recipe, to_yaml, without_password
from propray.recipe.schema import Recipe
from propray.store.files import committing

_CLUSTERS = Path(".propray/clusters.txt")
_RECIPE = "recipe.yaml"


@dataclass(frozen=True)
class Job:
    name: str
    arguments: Sequence[str]
    output: Place
    store: Place | None = None
    files: Mapping[str, str] = field(default_factory=dict)


def recipe_job(
    name: str,
    overrides: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]] | None,
    output: str | None,
    shared_disk: bool,
) -> Job:
    """A sweep if there is a `grid`, even an empty one. The recipe travels resolved, in a file."""
    recipe = load_recipe(name, overrides)
    cells = [] if grid is None else cells_of(recipe, grid, list(overrides))
    if grid is not None:
        recipe = with_grid(recipe, grid, list(overrides))
    store = place(recipe.store)
    folder = place(output) if output else store / "outputs" / (recipe.name + "-sweep" * bool(cells))
    _check_reach(store, "The store", "Add --set store=s3://BUCKET/PREFIX", shared_disk)
    _check_reach(folder, "The output", "Name s3://BUCKET/PREFIX", shared_disk)
    if not shared_disk:
        assert isinstance(store, S3Path)
        if cells:
            check_sweep_output(folder, [])
        else:
            check_output(folder)
        shipment, recipes = Shipment(), [cell.recipe for cell in cells] or [recipe]
        for own in recipes:
            shipment.add_recipe(own)
        data = recipes[0].data
        # Mistakes in gold that is at hand should not wait until the laptop is closed.
        if not any("://" in str(source) for source in data.gold_sources):
            read_gold(recipes[0])
        recipe = with_moved(recipe, shipment.send(store / "inputs"))
    files = {_RECIPE: to_yaml(_with_tracking(recipe).model_dump())}
    return Job(
        recipe.name, ["sweep" if cells else "run", _RECIPE, f"--output={folder}"], folder, store, files
    )


def tag_job(source: Source, output: str, models: Sequence[str], shared_disk: bool) -> Job:
    folder = place(output)
    _check_reach(folder, "The output", "Name s3://BUCKET/PREFIX", shared_disk)
    models = [
        own if is_classifier(own) else str((place if shared_disk else find_model)(own)) for own in models
    ]
    names = [source.path[0], *(str(place(own)) if Path(own).exists() else own for own in models)]
    if not shared_disk:
        assert isinstance(folder, S3Path)
        work_folder(folder)
        shipment = Shipment()
        shipment.add_source(source)
        for name in names[1:]:
            shipment.add_model(name)
        moved = shipment.send(folder.parent / "_propray_inputs")
        names = [moved.get(name, name) for name in names]
    return Job("tag", ["tag", names[0], str(folder), *(f"--model={name}" for name in names[1:])], folder)


def submit(jobs: Jobs, job: Job, options: Sequence[str], wait: bool) -> dict[str, Any]:
    """Gives the job's state: at once, or with `wait` when it has ended."""
    if jobs.address not in _clusters():
        # A folder that cannot be written to only costs `status` its default.
        with suppress(OSError), committing(_CLUSTERS) as draft:
            draft.write_text("\n".join([*_clusters(), jobs.address, ""]), encoding="utf-8")
    name = jobs.submit(job.name, [*job.arguments, *options], job.files, str(job.output))
    if wait:
        progress.note(f"Submitted {name}. It goes on if you interrupt this.")
        jobs.follow(name)
    return {**jobs.state(name), "store": job.store and str(job.store)}


def submitted(address: str | None) -> list[dict[str, Any]]:
    """The jobs at `address`, or else on every cluster that was submitted to from this folder."""
    if address:
        return Jobs(address).states()
    found = []
    for known in _clusters():
        try:
            found += Jobs(known).states()
        except ConfigError as error:
            progress.warn(f"{error} If that cluster is gone, remove it from {_CLUSTERS}.")
    return found


def _clusters() -> list[str]:
    return _CLUSTERS.read_text(encoding="utf-8").split() if _CLUSTERS.is_file() else []


def _check_reach(path: Place, role: str, remedy: str, shared_disk: bool) -> None:
    if isinstance(path, Path) and not shared_disk:
        raise ConfigError(
            f"{role} is {path}, on this machine's disk. {remedy}, "
            "or submit with --shared-disk if every node mounts that path."
        )
    check_bucket(path)


def _with_tracking(recipe: Recipe) -> Recipe:
    """The server that a run on this machine would log to."""
    uri = recipe.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    if not recipe.tracking.enabled:
        return load_recipe(recipe, {"tracking.uri": None})
    if without_password(uri) != uri:
        raise ConfigError(
            "The MLflow address holds a password, which anyone who can read the job would see. Take it out, "
            "and set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head node."
        )
    if recipe.tracking.uri or uri.startswith("http"):
        return load_recipe(recipe, {"tracking.uri": uri})
    progress.warn(
        "No MLflow server is named. Unless the head node sets MLFLOW_TRACKING_URI, the job logs to a "
        "database that is lost with it. Add --set tracking.uri=URL."
    )
    return recipe
