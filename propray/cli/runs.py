"""Commands that train, and that read what training left."""

from pathlib import Path
from typing import Annotated

import typer

from propray.cli.options import Json, Output, Set, only_results_on_stdout, show
from propray.errors import ProprayError


def run(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or a built-in name such as quickstart.")],
    assignments: Set = None,
    output: Annotated[
        str | None, typer.Option(help="The folder for the model and result. Default: runs/NAME.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a teacher and its students. Running again resumes."""
    from propray import api
    from propray.cli import display

    with only_results_on_stdout():
        result = api.run(recipe, api.parse_overrides(assignments or []), output=output)
    show(result.to_dict(), display.run, as_json)


def sweep(
    recipe: Annotated[str, typer.Argument(help="A YAML file, or a built-in name.")],
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V1,V2", help="Try each of these values for a recipe key.")
    ] = None,
    assignments: Set = None,
    parallel: Annotated[
        int | None, typer.Option(min=1, help="The number of stages to run at once. Default: as many as fit.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(help="The folder for the cells and the report. Default: runs/NAME-sweep.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cells and the work left.")] = False,
    as_json: Json = False,
) -> None:
    """Run a recipe over a grid, with controls, and say whether the silver helped. Running again resumes."""
    from propray import api
    from propray.cli import display

    overrides = api.parse_overrides(assignments or [])
    with only_results_on_stdout():
        result = api.sweep(
            recipe, api.parse_grid(grid or []), overrides, output=output, parallel=parallel, dry_run=dry_run
        )
    show(result, display.dry_run if dry_run else display.sweep, as_json)
    if failed := sum(bool(cell.get("error")) for cell in result["cells"]):
        raise ProprayError(
            f"{failed} of {len(result['cells'])} cells failed. Running again retries only those."
        )


def report(folder: Output, as_json: Json = False) -> None:
    """Write the report of a run or a sweep again."""
    from propray import api
    from propray.cli import display

    show(api.report(folder), display.report, as_json)


def init(
    name: Annotated[
        str,
        typer.Argument(help="A built-in recipe, such as quickstart, cpu/entities or span_identification."),
    ],
    output: Annotated[Path | None, typer.Option(help="The file to write. Default: NAME.yaml.")] = None,
    as_json: Json = False,
) -> None:
    """Copy a built-in recipe to edit."""
    from propray import api

    path = api.init(name, output)
    show({"recipe": str(path)}, lambda _: f"Wrote {path}. Edit it, then: propray run {path}", as_json)
