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
        typer.Option(
            help="The format: onnx, transformers (the default), python (the default for n-grams), mlflow, or "
            "propray (the default with --then)."
        ),
    ] = None,
    then: Annotated[list[str] | None, typer.Option(help="A model to chain after the first one.")] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Round an ONNX export's encoder to 8 bits.")] = False,
    as_json: Json = False,
) -> None:
    """Write a model for onnxruntime, for transformers or for MLflow, or save a chain of models."""
    from propray import api
    from propray.cli import display

    show(api.export_model([model, *(then or ())], output, to, int8=int8), display.exported, as_json)
