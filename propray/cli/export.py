"""The `export model` command."""

from pathlib import Path
from typing import Annotated

import typer

from propray.cli.options import Json, show


def export_model(
    model: Annotated[str, typer.Argument(help="A model folder, or a run's output.")],
    output: Annotated[Path, typer.Argument(help="A new folder.")],
    to: Annotated[
        str | None,
        typer.Option(help="The format to write: transformers, mlflow, or propray (the default with --then)."),
    ] = None,
    then: Annotated[list[str] | None, typer.Option(help="A model to chain after the first one.")] = None,
    as_json: Json = False,
) -> None:
    """Write a plain transformers folder, an MLflow model to serve, or a chain of models."""
    from propray import api
    from propray.cli import display

    show(
        api.export_model([model, *(then or ())], output, to or ("propray" if then else "transformers")),
        display.exported,
        as_json,
    )
