"""The Python API. Heavy imports wait until the input has been checked, so that mistakes fail at once."""

import functools
import os
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from propray import display, formats, metrics, progress, tracking
from propray.controller.backend import Wish
from propray.controller.cautions import warnings_of
from propray.controller.outputs import check_new, check_output, check_sweep_output
from propray.controller.plan import make_plan, needs_of
from propray.controller.result import Result
from propray.controller.tagging.output import work_folder
from propray.errors import ConfigError, DataError, suggest
from propray.formats.labels import respelt, settled
from propray.inference.chaining import write_chain
from propray.inference.model_folder import copy_model, find_model, is_classifier
from propray.paths import Place, check_bucket, copy_tree, place
from propray.recipe.cells import cells_of
from propray.recipe.data import Data, Source
from propray.recipe.learning import Tag
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Recipe
from propray.records import Record, span_labels
from propray.store.drivers import driving
from propray.tracking.pyfunc import save_pyfunc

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
        result = execute(plan, backend, folder, functools.partial(tracking.following, plan.recipe))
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


def load(
    folder: PathLike | Sequence[PathLike],
    *,
    precision: str = "auto",
    device: str | None = None,
    trust_remote_code: bool = False,
) -> "Model":
    """Load a saved model, the one in a run's output, or a transformers classifier. A list is chained.

    It needs no Ray or store.
    """
    with _model_folder(folder, trust_remote_code) as (found, _):
        from propray.inference.model import Model

        return Model(found, precision, device, trusted=trust_remote_code)


def export_model(models: Sequence[PathLike], output: Path, to: str) -> dict[str, Any]:
    kinds = ("transformers", "mlflow", "propray")
    if to not in kinds:
        raise ConfigError(f"Cannot export to {to}. {suggest(to, kinds)}")
    if len(models) == 1:
        find_model(os.fspath(models[0]))
    check_new(output)
    with (
        tempfile.TemporaryDirectory(prefix="propray-") as scratch,
        _model_folder(models, False) as (folder, _),
    ):
        draft, copy = Path(scratch, "model"), Path(scratch, "data", "model")
        copy_model(folder, draft if to == "propray" else copy)
        notes = []
        if to == "mlflow":
            tracking.set_defaults()
            save_pyfunc(copy, draft)
            notes = [f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(str(output))}"]
        elif to == "transformers":
            from propray.inference.exporting import to_transformers

            notes = to_transformers(copy, draft)
        copy_tree(draft, output)
    return {"output": str(output), "format": to, "notes": notes}


def tag(
    input: PathLike,
    output: PathLike,
    *,
    model: PathLike | Sequence[PathLike],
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
    sheet: str | None = None,
    lang: str | None = None,
    max_rejected: float = 0.05,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Tag every row of `input` into a folder of Parquet shards, or into one file. Calling it again resumes.

    Several models run in turn. Returns the totals: `rows`, `rejected`, `spans`, the share of text `marked`,
    the counts of `labels`, the rows that were `unrouted` for their language, and the `precision` used.
    """
    source = source_of(
        input,
        format=format,
        text_column=text_column,
        id_column=id_column,
        config=config,
        split=split,
        sheet=sheet,
        lang=lang,
    )
    asked = {"workers": workers, "cpus": cpus, "gpus": gpus}
    settings = _checked(Tag, precision=precision, **{key: n for key, n in asked.items() if n is not None})
    _checked(Data, max_rejected=max_rejected)
    work = work_folder(place(output))
    check_bucket(work)

    from propray.backends import open_backend
    from propray.controller.tagging.corpus import Request, tag_corpus

    with _model_folder(model, trust_remote_code) as (folder, imported):
        wish = Wish.of(settings, "--")
        request = Request(
            source, place(output), folder, settings.precision, wish, max_rejected, trust_remote_code, imported
        )
        with open_backend(backend, work / "_ray.log", request.needs) as opened:
            return tag_corpus(request, opened)


def evaluate(
    predicted: PathLike | Iterable[Record],
    gold: PathLike | Iterable[Record],
    *,
    metric: str | None = None,
    positive: str | None = None,
    format: str | None = None,
    text_column: str = "text",
    id_column: str = "id",
    offsets: str | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Score predictions. The keyword arguments after `positive` are the gold's source keys, as in a recipe.

    `metric` is `overlap` for spans and `f1` for the labels of texts, unless given. Returns its `score`, and
    `precision`, `recall` and `f1`, all as fractions. `labels` has those of each label.
    """
    options = {"format": format, "text_column": text_column, "id_column": id_column, "offsets": offsets}
    found, wanted = read_scored(predicted, gold, **options, **reading)
    if not metric and all(any(span_labels(one) for one in side) for side in (found, wanted)):
        progress.note("`overlap` ignores the spans' labels. typed-overlap, exact and technique score them.")
    metric = metric or ("overlap" if any(record.spans is not None for record in wanted) else "f1")
    if not metrics.is_of_texts(metric, wanted):
        if all(record.spans is None for record in wanted):
            raise DataError(f"The gold holds no annotated rows for {metric}. Name a file with `spans`.")
        if found and all(record.spans is None for record in found):
            raise DataError(
                "The predictions have no `spans`. Name the output of `propray tag`, not its input."
            )
        return metrics.score(found, wanted, metric)
    if not any(record.classes for record in wanted):
        raise DataError(
            "The gold holds no annotated rows. Name a file with `spans` or `label`, or --label-column."
        )
    positive = metrics.positive_in(wanted, positive)
    if metric == "auc":
        metrics.labels.check_ranked(metrics.pair_rows(found, wanted), positive)
    return metrics.score(found, wanted, metric, positive)


def read_scored(
    predicted: PathLike | Iterable[Record], gold: PathLike | Iterable[Record], **reading: Any
) -> tuple[list[Record], list[Record]]:
    name = gold if isinstance(gold, str | os.PathLike) else "The gold"
    if isinstance(gold, str | os.PathLike):
        gold = formats.read_answers(source_of(gold, **reading))
    if isinstance(predicted, str | os.PathLike):
        predicted = formats.read_predictions(source_of(predicted))
    found, wanted = list(predicted), settled(list(gold), name)
    # A ranking score can pass 1, and a row that has a label needs no settling.
    found = (
        found if all(record.probs and record.classes for record in found) else settled(found, "Predictions")
    )
    return found, wanted if any(record.spans for record in wanted) else respelt([wanted], name)[0]


def source_of(path: PathLike, **options: Any) -> Source:
    """On the command line, several label columns are separated by commas."""
    if isinstance(columns := options.get("label_column"), str) and "," in columns:
        options["label_column"] = [name.strip() for name in columns.split(",") if name.strip()]
    name = os.fspath(path)
    return _checked(Source, path=name if "://" in name else str(place(name)), **options)


@contextmanager
def _model_folder(models: PathLike | Sequence[PathLike], trusted: bool) -> Iterator[tuple[Place, bool]]:
    """Also yields whether it was made here, of a classifier or a chain, and so lasts only for the block."""
    names = [os.fspath(own) for own in ([models] if isinstance(models, str | os.PathLike) else models)]
    if not names:
        raise ConfigError("The list of models is empty. Name one.")
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        folders = [
            Path(scratch, str(n)) if is_classifier(own) else find_model(own) for n, own in enumerate(names)
        ]
        for name, folder in zip(names, folders, strict=True):
            if is_classifier(name):
                from propray.inference.importing import import_classifier

                import_classifier(name, Path(str(folder)), trusted)
        if len(names) > 1:
            write_chain(Path(scratch, "chain"), folders)
        yield (Path(scratch, "chain"), True) if len(names) > 1 else (folders[0], is_classifier(names[0]))


def _checked(section: Any, **values: Any) -> Any:
    try:
        return section(**values)
    except ValidationError as error:
        problem = error.errors()[-1]
        raise ConfigError(f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}.") from None
