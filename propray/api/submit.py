"""Turns a command for this machine into a job that needs nothing from it, and remembers where jobs went."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from propray import progress
from propray.annotate.request import work_folder
from propray.api.inputs import Data, PathLike, as_list, recipe_of, source_of
from propray.api.models import parse_models
from propray.api.upload import InputUpload, with_uploaded_paths
from propray.backends.ray.jobs import Jobs
from propray.errors import ConfigError
from propray.gold.gold import read_gold
from propray.models.folder import find_model, is_hf_classifier
from propray.paths import AnyPath, S3Path, check_bucket, to_path
from propray.recipe.data import Source
from propray.recipe.loading import load_recipe, to_yaml, without_password
from propray.recipe.schema import Recipe
from propray.recipe.sweep_cells import cells_of, with_grid
from propray.results.overwrite_checks import check_output, check_sweep_output
from propray.store.files import atomic_write

_CLUSTERS_FILE = Path(".propray/clusters.txt")
_RECIPE = "recipe.yaml"


@dataclass(frozen=True)
class Job:
    """A command line to run on a cluster, with the files that are sent along with it."""

    name: str
    arguments: Sequence[str]
    output: AnyPath
    store: AnyPath | None = None
    files: Mapping[str, str] = field(default_factory=dict)


def submit_recipe(
    address: str,
    recipe: PathLike | Recipe,
    overrides: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    output: PathLike | None = None,
    *,
    options: Sequence[str] = (),
    wait: bool = False,
    shared_disk: bool = False,
) -> dict[str, Any]:
    """Submit a run, or a sweep if there is a `grid`, to the Ray dashboard at `address`.

    `options` are further flags for the job's command line. Returns the job's `id`, `status` and `output`:
    at once, or with `wait` when it has ended.
    """
    jobs = Jobs(address)
    return _submit(jobs, recipe_job(recipe, overrides or {}, grid, output, shared_disk), options, wait)


def submit_tag(
    address: str,
    input: Data,
    output: PathLike,
    models: PathLike | Sequence[PathLike] = (),
    *,
    options: Sequence[str] = (),
    wait: bool = False,
    shared_disk: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Submit a `tag` command to the Ray dashboard at `address`, and return what `submit_recipe` does.

    `reading` takes the options of `tag` that describe the input, such as `text_column`. `options` are further
    flags for the job's command line, such as `["--workers=8"]`.
    """
    jobs = Jobs(address)
    names = list(map(os.fspath, as_list(models)))
    job = tag_job(source_of(input, **reading), output, names, shared_disk)
    given = {option.partition("=")[0] for option in options}
    flags = [
        flag if value is True else f"{flag}={value}"
        for key, value in reading.items()
        if value and (flag := f"--{key.replace('_', '-')}") not in given
    ]
    return _submit(jobs, job, [*flags, *options], wait)


def recipe_job(
    name: PathLike | Recipe,
    overrides: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]] | None,
    output: PathLike | None,
    shared_disk: bool,
) -> Job:
    """Build the job for a run, or for a sweep if there is a `grid`, even an empty one.

    The resolved recipe is sent with the job as a file.
    """
    recipe = recipe_of(name, overrides)
    cells = [] if grid is None else cells_of(recipe, grid, list(overrides))
    if grid is not None:
        recipe = with_grid(recipe, grid, list(overrides))
    store = to_path(recipe.store)
    default_name = f"{recipe.name}-sweep" if cells else recipe.name
    folder = to_path(output) if output else store / "outputs" / default_name
    _check_reachable(store, "The store", "Add --set store=s3://BUCKET/PREFIX", shared_disk)
    _check_reachable(folder, "The output", "Name s3://BUCKET/PREFIX", shared_disk)
    if not shared_disk:
        assert isinstance(store, S3Path)
        if cells:
            check_sweep_output(folder, {})
        else:
            check_output(folder)
        upload, recipes = InputUpload(), [cell.recipe for cell in cells] or [recipe]
        for cell_recipe in recipes:
            upload.add_recipe(cell_recipe)
        data = recipes[0].data
        # Local gold is read now, so that its mistakes show while the user is still watching.
        if not any("://" in str(source) for source in data.gold_sources):
            read_gold(recipes[0])
        recipe = with_uploaded_paths(recipe, upload.send(store / "inputs"))
    files = {_RECIPE: to_yaml(_with_tracking(recipe).model_dump())}
    return Job(
        recipe.name, ["sweep" if cells else "run", _RECIPE, f"--output={folder}"], folder, store, files
    )


def tag_job(source: Source, output: PathLike, models: Sequence[str], shared_disk: bool) -> Job:
    """Build the job for a `tag` command, and upload its local inputs unless the disk is shared."""
    folder = to_path(output)
    _check_reachable(folder, "The output", "Name s3://BUCKET/PREFIX", shared_disk)
    parsed = parse_models(models)
    groups = parsed if isinstance(parsed, Mapping) else {"": parsed}
    prefixes = [f"{name}=" if name else "" for name, group in groups.items() for _ in group]
    models = [
        model if is_hf_classifier(model) else str((to_path if shared_disk else find_model)(model))
        for model in chain.from_iterable(groups.values())
    ]
    names = [source.path[0], *(str(to_path(model)) if Path(model).exists() else model for model in models)]
    if not shared_disk:
        assert isinstance(folder, S3Path)
        work_folder(folder)
        upload = InputUpload()
        upload.add_source(source)
        for name in names[1:]:
            upload.add_model(name)
        moved = upload.send(folder.parent / "_propray_inputs")
        names = [moved.get(name, name) for name in names]
    flags = [f"--model={prefix}{name}" for prefix, name in zip(prefixes, names[1:], strict=True)]
    return Job("tag", ["tag", names[0], str(folder), *flags], folder)


def _submit(jobs: Jobs, job: Job, options: Sequence[str], wait: bool) -> dict[str, Any]:
    """Submit a job and return its state: at once, or with `wait` when it has ended."""
    if jobs.address not in _known_clusters():
        # A folder that cannot be written to only costs `status` its default.
        with suppress(OSError), atomic_write(_CLUSTERS_FILE) as draft:
            draft.write_text("\n".join([*_known_clusters(), jobs.address, ""]), encoding="utf-8")
    name = jobs.submit(job.name, [*job.arguments, *options], job.files, str(job.output))
    if wait:
        progress.note(f"Submitted {name}. It goes on if you interrupt this.")
        jobs.follow(name)
    return {**jobs.state(name), "store": job.store and str(job.store)}


def submitted_jobs(address: str | None) -> list[dict[str, Any]]:
    """Return the jobs at `address`, or else on every cluster that was submitted to from this folder."""
    if address:
        return Jobs(address).states()
    states = []
    for cluster_address in _known_clusters():
        try:
            states += Jobs(cluster_address).states()
        except ConfigError as error:
            progress.warn(f"{error} If that cluster is gone, remove it from {_CLUSTERS_FILE}.")
    return states


def _known_clusters() -> list[str]:
    return _CLUSTERS_FILE.read_text(encoding="utf-8").split() if _CLUSTERS_FILE.is_file() else []


def _check_reachable(path: AnyPath, role: str, remedy: str, shared_disk: bool) -> None:
    if isinstance(path, Path) and not shared_disk:
        raise ConfigError(
            f"{role} is {path}, on this machine's disk. {remedy}, "
            "or submit with --shared-disk if every node mounts that path."
        )
    check_bucket(path)


def _with_tracking(recipe: Recipe) -> Recipe:
    """Return the recipe set to log to the MLflow server that a run on this machine would log to."""
    uri = recipe.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    if not recipe.tracking.enabled:
        return load_recipe(recipe, {"tracking.uri": None})
    if without_password(uri) != uri:
        raise ConfigError(
            "The MLflow address holds a password, which anyone who can read the job would see. Take it out, "
            "and set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on the head node."
        )
    if recipe.tracking.uri or uri.startswith(("http", "databricks")):
        return load_recipe(recipe, {"tracking.uri": uri})
    progress.warn(
        "No MLflow server is named. Unless the head node sets MLFLOW_TRACKING_URI, the job logs to a "
        "database that is lost with it. Add --set tracking.uri=URL."
    )
    return recipe
