"""The Python API. Heavy imports wait until the input has been checked, so that mistakes fail at once."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from propray import display, formats, metrics, progress, tracking
from propray.controller.plan import make_plan, warnings_of
from propray.controller.result import Result, check_output
from propray.errors import ConfigError, DataError
from propray.inference.folder import find_model
from propray.paths import place
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Data, Recipe, Source, Tag
from propray.records import Record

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
    check_output(folder)
    plan = make_plan(loaded)

    from propray.backends import open_backend
    from propray.controller.run import execute

    with open_backend(loaded.backend, folder / "ray.log") as backend:
        plan = plan.with_pool(backend)
        if plan.pool:
            progress.note(display.pool(plan.pool.report))
        for warning in warnings_of(plan):
            progress.warn(warning)
        return execute(plan, backend, folder, functools.partial(tracking.following, loaded))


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
    settings = _checked(Tag, precision=precision, workers="auto" if workers is None else workers)
    _checked(Data, max_rejected=max_rejected)
    folder = find_model(os.fspath(model))

    from propray.backends import open_backend
    from propray.controller.tagging.corpus import Request, tag_corpus
    from propray.controller.tagging.output import work_folder

    request = Request(source, place(output), folder, settings.precision, settings.workers, max_rejected)
    with open_backend(backend, work_folder(request.output) / "_ray.log") as opened:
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
