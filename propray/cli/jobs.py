"""Commands for jobs on a cluster, and for the store."""

from typing import Annotated, Any

import typer

from propray.cli.options import TEXT_OPTIONS, Json, Store, show
from propray.errors import ConfigError, suggest

_RESOLVED_BEFORE_SUBMITTING = ("recipe", "assignments", "grid", "input", "output", "model")


def submit(
    context: typer.Context,
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- run|sweep|tag ...", help="The command, as you would run it here."),
    ],
    address: Annotated[
        str, typer.Option(help="The address of Ray's dashboard, such as http://127.0.0.1:8265.")
    ],
    wait: Annotated[bool, typer.Option("--wait", help="Stream the log, and exit as the job does.")] = False,
    shared_disk: Annotated[
        bool, typer.Option("--shared-disk", help="Copy no input, because every node mounts the local paths.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a command on a Ray cluster. Submitting it again resumes."""
    from propray import api
    from propray.cli import display

    name, *arguments = command
    if name not in ("run", "sweep", "tag"):
        raise ConfigError(f"Cannot submit {name}. {suggest(name, ('run', 'sweep', 'tag'))}")
    subcommand = context.find_root().command.commands[name]  # type: ignore[attr-defined]
    params = subcommand.make_context(f"propray {name}", arguments).params
    options = [
        option.opts[0] if value is True else f"{option.opts[0]}={value}"
        for option in subcommand.params
        if option.name not in _RESOLVED_BEFORE_SUBMITTING and params[option.name] != option.default
        for value in (params[option.name] or () if option.multiple else [params[option.name]])
    ]
    submission: dict[str, Any] = {"options": options, "wait": wait, "shared_disk": shared_disk}
    if name == "tag":
        reading = {key: params[key] for key in TEXT_OPTIONS}
        state = api.submit_tag(
            address, params["input"], params["output"], params["model"] or (), **submission, **reading
        )
    else:
        grid = api.parse_grid(params["grid"] or []) if name == "sweep" else None
        overrides = api.parse_overrides(params["assignments"] or [])
        state = api.submit_recipe(address, params["recipe"], overrides, grid, params["output"], **submission)
    show(state, display.job, as_json)
    if wait and state["status"] != "finished":
        raise typer.Exit(state["exit_code"] if (state["exit_code"] or 0) > 0 else 1)


def status(
    name: Annotated[str | None, typer.Argument(help="A run's or job's name or id. Default: all.")] = None,
    store: Store = ".propray",
    address: Annotated[
        str | None,
        typer.Option(help="The address of a cluster. Default: every cluster submitted to from this folder."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which runs and submitted jobs are running, stopped, failed or finished."""
    from propray import api
    from propray.cli import display

    show(api.status(name, store, address), display.status, as_json)


def clean(
    store: Store = ".propray",
    keep_days: Annotated[
        float, typer.Option(min=0, help="The number of days for which an unfinished run stays resumable.")
    ] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """Remove abandoned attempts, and the stages that no running job or kept result needs."""
    from propray import api
    from propray.cli import display

    show(api.clean(store, keep_days, dry_run), display.cleaned, as_json)
