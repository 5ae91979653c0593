"""The command line. Results go to stdout and progress to stderr; bad input exits with 2, other failures 1."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from propray import api, display, formats, progress, submitting
from propray.backends.ray_jobs import Jobs
from propray.controller.check import check_recipe, describe
from propray.errors import ConfigError, DataError, ProprayError, suggest
from propray.formats import fetch as downloads
from propray.paths import place
from propray.recipe.cells import parse_grid
from propray.recipe.copying import copy_built_in
from propray.recipe.loading import built_in, load_recipe, parse_overrides
from propray.store import cleaning
from propray.store.runs import read_runs, summarise_run

app = typer.Typer(
    help="Self-training for span taggers on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
analyze = typer.Typer(help="Study finished results.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(analyze, name="analyze")

Output = Annotated[str, typer.Argument(metavar="DIR", help="The output folder of a run or a sweep.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe key.")]
Store = Annotated[str, typer.Option(help="The store that the recipe names.")]
Format = Annotated[
    str | None,
    typer.Option(help="jsonl, parquet, csv, text, tar, ptc or datasets, if the name does not say."),
]
TextColumn = Annotated[str, typer.Option(help="The column that holds the text.")]
IdColumn = Annotated[str, typer.Option(help="The column that holds each row's id.")]
Offsets = Annotated[str | None, typer.Option(help="What span offsets count: codepoints or utf16.")]


@app.command()
def run(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or a built-in name such as quickstart.")],
    assignments: Set = None,
    output: Annotated[str | None, typer.Option(help="For the model and result. Default: runs/NAME.")] = None,
    as_json: Json = False,
) -> None:
    """Train a teacher and its students. Running again resumes."""
    with _only_results_on_stdout():
        result = api.run(recipe, parse_overrides(assignments or []), output=output)
    _show(result.to_dict(), display.run, as_json)


@app.command()
def sweep(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or a built-in name.")],
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Try each value.")] = None,
    assignments: Set = None,
    parallel: Annotated[int | None, typer.Option(min=1, help="Stages at once. Default: what fits.")] = None,
    output: Annotated[
        str | None, typer.Option(help="For cells and report. Default: runs/NAME-sweep.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cells and the work left.")] = False,
    as_json: Json = False,
) -> None:
    """Run a recipe over a grid, with controls, and say whether the silver helped. Running again resumes."""
    overrides = parse_overrides(assignments or [])
    with _only_results_on_stdout():
        result = api.sweep(
            recipe, parse_grid(grid or []), overrides, output=output, parallel=parallel, dry_run=dry_run
        )
    _show(result, display.dry_run if dry_run else display.sweep, as_json)
    if failed := sum(bool(cell.get("error")) for cell in result["cells"]):
        raise ProprayError(
            f"{failed} of {len(result['cells'])} cells failed. Running again retries only those."
        )


@app.command()
def report(folder: Output, as_json: Json = False) -> None:
    """Write the report of a run or a sweep again."""
    _show(api.report(folder), display.report, as_json)


@analyze.command()
def significance(folder: Output, as_json: Json = False) -> None:
    """Spearman, Kruskal-Wallis and Bartlett tests of everything that a sweep varied."""
    from propray.analysis.significance import significance_of

    _show(significance_of(place(folder)), display.significance, as_json)


@app.command()
def tag(
    input: Annotated[
        str, typer.Argument(help="A file, folder or pattern, on disk or s3://, or hf://OWNER/NAME.")
    ],
    output: Annotated[str, typer.Argument(help="A folder for Parquet shards, or a .jsonl or .parquet file.")],
    model: Annotated[list[str], typer.Option(help="A model folder.")],
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one per GPU or share of CPUs.")] = None,
    cpus: Annotated[int | None, typer.Option(help="Per worker. Default: what leaves room for all.")] = None,
    gpus: Annotated[float | None, typer.Option(help="Per worker: 1, a fraction such as 0.5, or 0.")] = None,
    backend: Annotated[str, typer.Option(help="ray or local.")] = "ray",
    precision: Annotated[str, typer.Option(help="auto, fp32, bf16, fp16 or int8.")] = "auto",
    format: Format = None,
    text_column: TextColumn = "text",
    id_column: IdColumn = "id",
    config: Annotated[str | None, typer.Option(help="Of a datasets set that has several.")] = None,
    split: Annotated[str, typer.Option(help="Of a datasets set.")] = "train",
    max_rejected: Annotated[float, typer.Option(help="The share of bad rows past which to fail.")] = 0.05,
    as_json: Json = False,
) -> None:
    """Tag text with a saved model. Running again resumes."""
    with _only_results_on_stdout():
        totals = api.tag(
            input,
            output,
            model=_only(model),
            workers=workers,
            cpus=cpus,
            gpus=gpus,
            backend=backend,
            precision=precision,
            format=format,
            text_column=text_column,
            id_column=id_column,
            config=config,
            split=split,
            max_rejected=max_rejected,
        )
    _show(totals, display.tagged, as_json)


@app.command()
def evaluate(
    predicted: Annotated[str, typer.Argument(help="The output of `tag`, or any file of spans.")],
    gold: Annotated[str, typer.Argument(help="The gold; the options below say how to read it.")],
    metric: Annotated[
        str, typer.Option(help="overlap, typed-overlap, character, exact or technique.")
    ] = "overlap",
    format: Format = None,
    text_column: TextColumn = "text",
    id_column: IdColumn = "id",
    offsets: Offsets = None,
    as_json: Json = False,
) -> None:
    """Score predicted spans against gold ones."""
    scores = api.evaluate(
        predicted,
        gold,
        metric=metric,
        format=format,
        text_column=text_column,
        id_column=id_column,
        offsets=offsets,
    )
    _show(scores, display.scores, as_json)


@app.command()
def check(
    target: Annotated[str, typer.Argument(help="A recipe, or a data file or folder.")],
    assignments: Set = None,
    format: Format = None,
    text_column: TextColumn = "text",
    id_column: IdColumn = "id",
    offsets: Offsets = None,
    as_json: Json = False,
) -> None:
    """Validate a recipe and estimate its size and time, or summarise a data file."""
    path = Path(target)
    is_data = (path.exists() or path.suffix or "://" in target) and path.suffix.lower() not in (
        ".yaml",
        ".yml",
    )
    if assignments or target in built_in() or not is_data:
        _show(check_recipe(load_recipe(target, parse_overrides(assignments or []))), display.recipe, as_json)
        return
    source = api.source_of(
        target, format=format, text_column=text_column, id_column=id_column, offsets=offsets
    )
    records = formats.read_labelled(source)
    if not records:
        raise DataError(f"{source} holds no rows.")
    _show(describe(records), display.data, as_json)


@app.command()
def init(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(built_in())}.")],
    output: Annotated[Path | None, typer.Option(help="The file to write. Default: NAME.yaml.")] = None,
    as_json: Json = False,
) -> None:
    """Copy a built-in recipe to edit."""
    path = copy_built_in(name, output)
    _show({"recipe": str(path)}, lambda _: f"Wrote {path}. Edit it, then: propray run {path}", as_json)


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="ptc or openwebtext.")],
    output: Annotated[Path | None, typer.Option(help="The folder to fill. Default: data/NAME.")] = None,
    shards: Annotated[int, typer.Option(help="Of OpenWebText's 80, with 100,000 documents each.")] = 1,
    url: Annotated[str | None, typer.Option(help="A mirror of the same archive or shards.")] = None,
    as_json: Json = False,
) -> None:
    """Download and check a public corpus. Running again resumes."""
    folder = output or Path("data", name)
    if name == "ptc":
        downloads.fetch_ptc(folder, url or downloads.PTC_URL)
        found = {"train": str(folder / "train-task-si.labels"), "dev": str(folder / "dev-task-si.labels")}
        credit, usage = downloads.PTC_CREDIT, f"data.train={found['train']} --set data.test={found['dev']}"
    elif name == "openwebtext":
        downloads.fetch_openwebtext(folder, shards, url or downloads.OPENWEBTEXT_URL)
        found, credit, usage = {}, downloads.OPENWEBTEXT_CREDIT, f"data.pool={folder}"
    else:
        raise ConfigError(f"There is no corpus {name}. {suggest(name, ['ptc', 'openwebtext'])}")
    _show({"folder": str(folder), **found}, lambda _: f"{credit}\nUse it with --set {usage}", as_json)


@app.command()
def submit(
    context: typer.Context,
    command: Annotated[
        list[str], typer.Argument(metavar="-- run|sweep|tag ...", help="As you would run it.")
    ],
    address: Annotated[str, typer.Option(help="Of Ray's dashboard, such as http://127.0.0.1:8265.")],
    wait: Annotated[bool, typer.Option("--wait", help="Stream the log, and exit as the job does.")] = False,
    shared_disk: Annotated[
        bool, typer.Option("--shared-disk", help="Every node mounts the local paths, so copy no input.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a command on a Ray cluster. Submitting it again resumes."""
    name, *arguments = command
    if name not in ("run", "sweep", "tag"):
        raise ConfigError(f"Cannot submit {name}. {suggest(name, ('run', 'sweep', 'tag'))}")
    inner = context.find_root().command.commands[name]  # type: ignore[attr-defined]
    given = inner.make_context(f"propray {name}", arguments).params
    jobs = Jobs(address)
    if name == "tag":
        reading = ("format", "text_column", "id_column", "config", "split")
        source = api.source_of(given["input"], **{key: given[key] for key in reading})
        job = submitting.tag_job(source, given["output"], _only(given["model"]), shared_disk)
    else:
        grid = parse_grid(given["grid"] or []) if name == "sweep" else None
        overrides = parse_overrides(given["assignments"] or [])
        job = submitting.recipe_job(given["recipe"], overrides, grid, given["output"], shared_disk)
    resolved = ("recipe", "assignments", "grid", "input", "output", "model")
    options = [
        option.opts[0] if given[option.name] is True else f"{option.opts[0]}={given[option.name]}"
        for option in inner.params
        if option.name not in resolved and given[option.name] != option.default
    ]
    state = submitting.submit(jobs, job, options, wait)
    _show(state, display.job, as_json)
    if wait and state["status"] != "finished":
        raise typer.Exit(state["exit_code"] if (state["exit_code"] or 0) > 0 else 1)


@app.command()
def status(
    name: Annotated[str | None, typer.Argument(help="A run's or job's name or id. Default: all.")] = None,
    store: Store = ".propray",
    address: Annotated[
        str | None, typer.Option(help="A cluster. Default: those submitted to from here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which runs and submitted jobs are running, stopped, failed or finished."""
    runs, jobs = [summarise_run(state) for state in read_runs(place(store))], submitting.submitted(address)
    wanted = name and name.replace("/", "-")
    named = {run["id"] for run in runs if wanted in (run["name"], run["id"])}
    # A sweep's cells are listed only when it is named.
    chosen = [run for run in runs if (named & {run["id"], run["part_of"]} if name else not run["part_of"])]
    jobs = [job for job in jobs if wanted in (None, job["id"], job["id"].rpartition("-")[0])]
    if name and not chosen and not jobs:
        hint = suggest(name, {run["name"] for run in runs}) if runs else "Name another store with --store."
        raise ConfigError(f"There is no run {name} in {store}. {hint}")
    _show({"store": str(store), "runs": chosen, "jobs": jobs}, display.status, as_json)


@app.command()
def clean(
    store: Store = ".propray",
    keep_days: Annotated[float, typer.Option(min=0, help="How long an unfinished run stays resumable.")] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """Remove abandoned attempts, and the stages that no running job or kept result needs."""
    _show(cleaning.clean(place(store), keep_days, dry_run), display.cleaned, as_json)


def _only(models: Sequence[str]) -> str:
    if len(models) > 1:
        raise ConfigError("Give --model once: a span tagger does not feed another model.")
    return models[0]


def _only_results_on_stdout() -> AbstractContextManager[Any]:
    """Ray prints its notices of lost workers to stdout."""
    return redirect_stdout(sys.stderr)


def _show(result: Mapping[str, Any], as_text: Callable[[Mapping[str, Any]], str], as_json: bool) -> None:
    print(json.dumps(result, indent=2, ensure_ascii=False) if as_json else as_text(result))


def main() -> None:
    try:
        app()
    except (ProprayError, OSError) as error:
        progress.console.print(f"Error: {error}", style="red")
        sys.exit(2 if isinstance(error, ConfigError | DataError) else 1)
