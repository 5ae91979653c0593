"""Refuses an output in which propray would replace something that it did not write."""

from collections.abc import Sequence

from propray import paths
from propray.errors import ConfigError
from propray.models.folder import SETTINGS
from propray.paths import AnyPath
from propray.recipe.loading import to_yaml, without_password
from propray.recipe.schema import Recipe
from propray.results.result import CHAIN, GOLD, MODEL_DETAILS, PREDICTIONS, REPORTS, RESULT, SWEEP_RESULT

_HEADER = "# Resolved by `propray run`, which rewrites this file. Copy it before you edit it.\n"


def check_output_is_new(output: AnyPath) -> None:
    """Refuse an output that is an existing file or a folder with files in it."""
    if output.is_file() or paths.listing(output):
        raise ConfigError(f"{output} exists. Name another output, or remove this one.")


def check_output(output: AnyPath) -> None:
    """Refuse a folder in which a run would replace something that no run wrote."""
    if output.is_file():
        raise ConfigError(f"{output} is a file. Name a folder with --output.")
    if (output / SWEEP_RESULT).exists():
        raise ConfigError(f"{output} holds a sweep. Name another --output.")
    recipe = output / "recipe.yaml"
    written_by_run = recipe.is_file() and recipe.read_bytes().startswith(_HEADER.encode())
    for path in (
        recipe,
        *(output / name for name in (RESULT, MODEL_DETAILS, *REPORTS, "model", CHAIN, PREDICTIONS)),
    ):
        # If there is no result, a run was cut off while it replaced its model, so markers may be missing.
        has_marker = (path / SETTINGS).is_file() or (path / GOLD).is_dir()
        replaceable = path.is_file() or has_marker or not (output / RESULT).is_file()
        if path.exists() and not (written_by_run and replaceable):
            raise ConfigError(
                f"{path} was not written by a run and would be replaced. Name another --output."
            )


def check_sweep_output(output: AnyPath, cells: Sequence[str]) -> None:
    """Refuse a folder in which a sweep would replace something that no sweep or run wrote.

    A sweep may be run again in its folder with other cells.
    """
    if output.is_file():
        raise ConfigError(f"{output} is a file. Name a folder with --output.")
    marker = output / SWEEP_RESULT
    written_by_sweep = marker.is_file() and marker.read_bytes().startswith(b'{\n  "format": ')
    for path in (output / name for name in (RESULT, SWEEP_RESULT, *REPORTS)):
        if path.exists() and not written_by_sweep:
            raise ConfigError(f"{path} was not written by a sweep. Name another --output.")
    for name in cells:
        check_output(output / "cells" / name)


def resolved_yaml(recipe: Recipe) -> str:
    """Return the text of the output's `recipe.yaml`, without the password that `tracking.uri` may hold."""
    return _HEADER + without_password(to_yaml(recipe.model_dump()))
