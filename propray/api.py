"""The Python API. Heavy imports wait until the input has been checked, so that mistakes fail at once."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from propray import display, formats, metrics, progress, tracking
from propray.controller.backend import Wish
from propray.controller.plan import make_plan, needs_of, warnings_of
from propray.controller.result import Result, check_output, check_sweep_output
from propray.errors import ConfigError, DataError
from propray.inference.folder import find_model
from propray.paths import Place, check_bucket, place
from propray.recipe.cells import cells_of
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Data, Recipe, Source, Tag
from propray.records import Record
from propray.store.drivers import driving

if TYPE_CHECKING:
    from propray.inference.model import Model

PathLike = str | os.PathLike[str]


def run(
    recipe: PathLike | Recipe, overrides: Mapping[str, Any] | None = None, *, output: PathLike | None = None
) -> Result:
    """Run a recipe, or resume it, and leave the model and result in `output` (default `runs/NAME`).

    `overrides` maps dotted keys to values, as `--set` does: `{"train.steps": 500}`.
    """
    loaded = load_recipe(recipe if isinstance(recipe, Recipe) else os.fspath(recipe), overrides)
    folder = place(output or Path("runs", loaded.name))
    check_bucket(store := place(loaded.store), folder)
    check_output(folder)
    plan = make_plan(loaded)

    from propray.backends import open_backend
    from propray.controller.run import execute

    with open_backend(loaded.backend, folder / "ray.log", needs_of([plan])) as backend, driving(store):
        plan = plan.with_pool(backend)
        if plan.pool:
            progress.note(display.pool(plan.pool.report))
        for warning in warnings_of(plan):
            progress.warn(warning)
        result = execute(plan, backend, folder, functools.partial(tracking.following, loaded))
    report(folder)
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
    an `error`. With `dry_run` it gives the `cells`, and the `trainings` and `tagging_passes` still to do.
    """
    loaded = load_recipe(recipe if isinstance(recipe, Recipe) else os.fspath(recipe), overrides)
    cells = cells_of(loaded, grid or {}, list(overrides or ()))
    if parallel is not None and parallel < 1:
        raise ConfigError(f"parallel is {parallel}. Give 1 or more.")
    folder = place(output or Path("runs", f"{loaded.name}-sweep"))
    check_bucket(store := place(loaded.store), folder)
    check_sweep_output(folder, [cell.name for cell in cells])
    from propray.backends import open_backend
    from propray.controller import sweep as sweeps

    plan = sweeps.plan_sweep(loaded, cells)
    with open_backend(loaded.backend, folder / "ray.log", needs_of(plan.plans)) as backend:
        if dry_run:
            return sweeps.dry_run(plan, backend)
        follow = functools.partial(tracking.following, loaded)
        with driving(store):
            return sweeps.execute_sweep(plan, backend, parallel, folder, follow, report)


def report(folder: PathLike | Place) -> dict[str, Any]:
    """Write `report.html` and `report.csv` in a run's or a sweep's output, and give the verdict."""
    from propray.analysis.report import write_report

    return write_report(place(folder))


def load(folder: PathLike, *, precision: str = "auto", device: str | None = None) -> "Model":
    """Load a saved model, or the one in a run's output folder. It needs no Ray, hub or store."""
    found = find_model(os.fspath(folder))
    from propray.inference.model import Model

    return Model(found, precision, device)


def tag(
    input: PathLike,
    output: PathLike,
    *,
    model: PathLike,
    workers: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    backend: str = "ray",
    precision: str = "auto",
    format: str | None = None,
    text_column: str = "text",
    id_column: str = "id",
    config: str | None = None,
    split: str = "train",
    max_rejected: float = 0.05,
) -> dict[str, Any]:
    """Tag every row of `input` into a folder of Parquet shards, or into one file. Calling it again resumes.

    Returns the totals: `rows`, `rejected`, `spans`, the share of text `marked`, and the `precision` used.
    """
    source = source_of(
        input, format=format, text_column=text_column, id_column=id_column, config=config, split=split
    )
    asked = {"workers": workers, "cpus": cpus, "gpus": gpus}
    settings = _checked(Tag, precision=precision, **{key: n for key, n in asked.items() if n is not None})
    _checked(Data, max_rejected=max_rejected)
    folder = find_model(os.fspath(model))

    from propray.backends import open_backend
    from propray.controller.tagging.corpus import Request, tag_corpus
    from propray.controller.tagging.output import work_folder

    request = Request(
        source, place(output), folder, settings.precision, Wish.of(settings, "--"), max_rejected
    )
    with open_backend(backend, work_folder(request.output) / "_ray.log", request.needs) as opened:
        return tag_corpus(request, opened)


def evaluate(
    predicted: PathLike | Iterable[Record],
    gold: PathLike | Iterable[Record],
    *,
    metric: str = "overlap",
    format: str | None = None,
    text_column: str = "text",
    id_column: str = "id",
    offsets: str | None = None,
) -> dict[str, Any]:
    """Score predictions. The keyword arguments after `metric` say how to read the gold.

    Returns `precision`, `recall` and `f1` as fractions, the same under `character`, the numbers of
    `spans` and `gold_spans`, and the shares of text `marked` and `gold_marked`.
    """
    if isinstance(gold, str | os.PathLike):
        source = source_of(gold, format=format, text_column=text_column, id_column=id_column, offsets=offsets)
        gold = formats.read_labelled(source)
    if isinstance(predicted, str | os.PathLike):
        predicted = formats.read_predictions(source_of(predicted))
    found, wanted = list(predicted), list(gold)
    if all(record.spans is None for record in wanted):
        raise DataError("The gold holds no annotated rows. Name a file with `spans`, or a PTC labels file.")
    if found and all(record.spans is None for record in found):
        raise DataError("The predictions have no `spans`. Name the output of `propray tag`, not its input.")
    return metrics.score(found, wanted, metric)


def source_of(path: PathLike, **options: Any) -> Source:
    name = os.fspath(path)
    return _checked(Source, path=name if "://" in name else str(place(name)), **options)


def _checked(section: Any, **values: Any) -> Any:
    try:
        return section(**values)
    except ValidationError as error:
        problem = error.errors()[-1]
        raise ConfigError(f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}.") from None
