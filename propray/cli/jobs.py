"""Commands for jobs on a cluster, and for the store."""

from typing import Annotated

import typer

from propray.cli.options import TEXT_OPTIONS, Json, Store, show
from propray.errors import ConfigError, suggest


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
    from propray import api, display, submitting
    from propray.backends.ray_jobs import Jobs
    from propray.recipe.cells import parse_grid
    from propray.recipe.loading import parse_overrides

    name, *arguments = command
    if name not in ("run", "sweep", "tag"):
        raise ConfigError(f"Cannot submit {name}. {suggest(name, ('run', 'sweep', 'tag'))}")
    inner = context.find_root().command.commands[name]  # type: ignore[attr-defined]
    given = inner.make_context(f"propray {name}", arguments).params
    jobs = Jobs(address)
    if name == "tag":
        source = api.source_of(given["input"], **{key: given[key] for key in TEXT_OPTIONS})
        job = submitting.tag_job(source, given["output"], given["model"], shared_disk)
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
    show(state, display.job, as_json)
    if wait and state["status"] != "finished":
        raise typer.Exit(state["exit_code"] if (state["exit_code"] or 0) > 0 else 1)


def status(
    name: Annotated[str | None, typer.Argument(help="A run's or job's name or id. Default: all.")] = None,
    store: Store = ".propray",
    address: Annotated[
        str | None, typer.Option(help="A cluster. Default: those submitted to from here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which runs and submitted jobs are running, stopped, failed or finished."""
    from propray import display, submitting
    from propray.paths import place
    from propray.store.runs import read_runs, summarise_run

    runs, jobs = [summarise_run(state) for state in read_runs(place(store))], submitting.submitted(address)
    wanted = name and name.replace("/", "-")
    named = {run["id"] for run in runs if wanted in (run["name"], run["id"])}
    # A sweep's cells are listed only when it is named.
    chosen = [run for run in runs if (named & {run["id"], run["part_of"]} if name else not run["part_of"])]
    jobs = [job for job in jobs if wanted in (None, job["id"], job["id"].rpartition("-")[0])]
    if name and not chosen and not jobs:
        hint = suggest(name, {run["name"] for run in runs}) if runs else "Name another store with --store."
        raise ConfigError(f"There is no run {name} in {store}. {hint}")
    show({"store": str(store), "runs": chosen, "jobs": jobs}, display.status, as_json)


def clean(
    store: Store = ".propray",
    keep_days: Annotated[float, typer.Option(min=0, help="How long an unfinished run stays resumable.")] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """Remove abandoned attempts, and the stages that no running job or kept result needs."""
    from propray import display
    from propray.paths import place
    from propray.store import cleaning

    show(cleaning.clean(place(store), keep_days, dry_run), display.cleaned, as_json)
