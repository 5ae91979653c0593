"""The commands for recipes: `init`, `run`, `sweep` and `report`."""

import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from propray import progress, tracking
from propray.api.inputs import PathLike, check_at_least, recipe_of
from propray.errors import ConfigError, suggest
from propray.outputs.new import new_output
from propray.outputs.output import Output
from propray.paths import AnyPath, check_bucket, to_path, writable_folder
from propray.pool.report import describe_pool
from propray.recipe.loading import JOBS, built_in_recipes, locate
from propray.recipe.schema import Recipe
from propray.recipe.sweep_cells import cells_of
from propray.results.overwrite_checks import (
    RECIPE,
    check_output,
    check_sweep_output,
    is_recipe_of,
)
from propray.results.pool_findings import describe_selection
from propray.results.result import REPORTS, RESULT, SWEEP_RESULT, Result
from propray.store.drivers import registered_driver
from propray.store.files import digest

_SAMPLE_FOLDER = "sample"


def run(
    recipe: PathLike | Recipe, overrides: Mapping[str, Any] | None = None, *, output: PathLike | None = None
) -> Result:
    """Run a recipe, or resume it, and leave the model and result in `output` (default `runs/NAME`).

    `overrides` maps dotted keys to values, as `--set` does: `{"train.steps": 500}`. The data may be
    given as tables, as in `{"data.train": frame}`, which are saved in the store.
    """
    loaded = recipe_of(recipe, overrides)
    folder = to_path(output or Path("runs", loaded.name))
    recipe_file = None if isinstance(recipe, Recipe) else locate(os.fspath(recipe))
    check_bucket(store := to_path(loaded.store), folder)
    check_output(folder, loaded, recipe_file)
    from propray.controller.plan.plan import cluster_needs, make_plan
    from propray.controller.plan.warnings import plan_warnings

    plan = make_plan(loaded)

    from propray.backends import open_backend
    from propray.controller.run import execute

    with (
        open_backend(loaded.backend, folder / "ray.log", cluster_needs([plan])) as backend,
        Output.open(folder, digest(loaded.model_dump())),
        registered_driver(store),
    ):
        # Another run may have written here while this one was being planned.
        check_output(folder, loaded, recipe_file)
        plan = plan.with_pool(backend)
        if plan.pool is not None:
            progress.note(describe_pool(plan.pool.report))
            if selection := plan.pool.report.get("selection"):
                progress.note(describe_selection(selection))
        for warning in plan_warnings(plan):
            progress.warn(warning)
        if is_recipe_of(folder, recipe_file):
            Output(folder).record([RECIPE])
        result = execute(plan, backend, folder, functools.partial(tracking.mirror_to_mlflow, plan.recipe))
        with Output(folder).rewriting(REPORTS):
            _write_report(folder)
    return result


def sweep(
    recipe: PathLike | Recipe,
    grid: Mapping[str, Sequence[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    output: PathLike | None = None,
    parallel: int | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Run a recipe for every combination in `grid`, or resume that, and report on it in `output`.

    Returns what `sweep.json` holds: the `verdict`, the `settings` and the `cells`, of which a failed one has
    an `error`. With `dry_run` it returns the `cells`, and the `trainings` and `tagging_passes` still to do.
    """
    loaded = recipe_of(recipe, overrides)
    cells = cells_of(loaded, grid or {}, list(overrides or ()))
    if parallel is not None:
        check_at_least("parallel", parallel, 1)
    folder = to_path(output or Path("runs", f"{loaded.name}-sweep"))
    check_bucket(store := to_path(loaded.store), folder)
    check_sweep_output(folder, {cell.name: cell.recipe for cell in cells})
    from propray.backends import open_backend
    from propray.controller import sweep as sweeps
    from propray.controller.plan.plan import cluster_needs

    plan = sweeps.plan_sweep(loaded, cells)
    with open_backend(loaded.backend, folder / "ray.log", cluster_needs(plan.plans)) as backend:
        if dry_run:
            return sweeps.dry_run(plan, backend)
        follow = functools.partial(tracking.mirror_to_mlflow, loaded)
        with (
            Output.open(folder, digest([cell.recipe.model_dump() for cell in cells])) as written,
            registered_driver(store),
            written.rewriting((SWEEP_RESULT, *REPORTS)),
        ):
            return sweeps.execute_sweep(plan, backend, parallel, folder, follow, _write_report)


def report(folder: PathLike | AnyPath) -> dict[str, Any]:
    """Write `report.html` and `report.csv` in a run's or a sweep's output, and return the verdict."""
    output = to_path(folder)
    if not any((output / name).is_file() for name in (RESULT, SWEEP_RESULT)):
        # This says what is missing, and leaves no record in a folder that is not ours.
        return _write_report(output)
    with Output.open(output, "report") as written, written.rewriting(REPORTS):
        return _write_report(output)


def _write_report(folder: AnyPath) -> dict[str, Any]:
    from propray.analysis.report import write_report

    return write_report(folder)


def init(name: str, output: PathLike | None = None) -> Path:
    """Copy a built-in recipe for the user to edit, and return the path of the copy.

    If the recipe uses the sample data, that data is copied to a folder beside it.
    """
    recipes = built_in_recipes()
    if name not in recipes:
        raise ConfigError(f"There is no built-in recipe {name}. {suggest(name, recipes)}")
    target, text = Path(output or f"{name.replace('/', '-')}.yaml"), recipes[name].read_text(encoding="utf-8")
    with new_output(target.absolute()) as draft, writable_folder(draft.parent) as folder:
        if f" {_SAMPLE_FOLDER}/" in text:
            shutil.copytree(JOBS / _SAMPLE_FOLDER, folder / f"{target.stem}-{_SAMPLE_FOLDER}")
            text = text.replace(f" {_SAMPLE_FOLDER}/", f" {target.stem}-{_SAMPLE_FOLDER}/")
        (folder / draft.name).write_text(text, encoding="utf-8")
    return target
