"""The `export review` command."""

from typing import Annotated

import typer

from propray.cli.options import Json, show


def review(
    silver: Annotated[str, typer.Argument(help="A run's output, or the output of `tag`.")],
    output: Annotated[str, typer.Argument(help="A new file of tasks.")],
    to: Annotated[str, typer.Option(help="The labelling tool: label-studio or doccano.")] = "label-studio",
    rows: Annotated[int, typer.Option(min=1, help="The number of tasks to write.")] = 200,
    as_json: Json = False,
) -> None:
    """Pick the silver that is most worth correcting, and write it as pre-annotated tasks."""
    from propray import api
    from propray.cli import display

    show(api.export_review(silver, output, to, rows), display.written, as_json)
