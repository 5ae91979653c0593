"""Turns the arguments of a command into validated settings."""

import functools
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from propray.errors import ConfigError
from propray.formats.files.in_memory import is_table, save_by_content
from propray.paths import AnyPath, to_path
from propray.recipe.data import Source
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Recipe

PathLike = str | os.PathLike[str]
Data = Any
"""A path, or a table in memory: a pandas or Polars frame, an Arrow table, a Dataset or a list of dicts."""


def source_of(path: Data, **options: Any) -> Source:
    """Build a validated `Source` from a path or a table, and reading options.

    Several label columns may be separated by commas, as they are on the command line.
    """
    if isinstance(columns := options.get("label_column"), str) and "," in columns:
        options["label_column"] = [name.strip() for name in columns.split(",") if name.strip()]
    if is_table(path):
        path = str(save_by_content(path, to_path(_scratch_folder().name)))
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(
            f"The data is {path!r:.60}. Give a path, a pandas or Polars frame, an Arrow table, a "
            'datasets.Dataset, or a list of dicts such as [{"text": "..."}].'
        )
    name = os.fspath(path)
    return validated(Source, path=name if "://" in name else str(to_path(name)), **options)


def recipe_of(recipe: PathLike | Recipe, overrides: Mapping[str, Any] | None) -> Recipe:
    """Load a recipe. A table among the overrides is saved in the recipe's store, and read from there."""
    name = recipe if isinstance(recipe, Recipe) else os.fspath(recipe)
    inputs = to_path(load_recipe(name, _with_paths(overrides or {}, None)).store) / "inputs"
    return load_recipe(name, _with_paths(overrides or {}, inputs))


def _with_paths(value: Any, folder: AnyPath | None, key: str = "") -> Any:
    """Return the value with a path for each table under `data`, which is saved if there is a `folder`."""
    if key.partition(".")[0] == "data" and is_table(value):
        return str(save_by_content(value, folder)) if folder else "table"
    if not isinstance(value, Mapping):
        return value
    return {name: _with_paths(item, folder, key or name) for name, item in value.items()}


@functools.cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that lasts as long as this process."""
    return tempfile.TemporaryDirectory(prefix="propray-")


def validated(section: Any, **values: Any) -> Any:
    """Build a recipe section from `values`, and raise `ConfigError` if one of them is invalid."""
    try:
        return section(**values)
    except ValidationError as error:
        problem = error.errors()[-1]
        reason = problem["msg"].removeprefix("Value error, ")
        raise ConfigError(
            f"{problem['loc'][0]} is {problem['input']!r}. {reason[0].upper()}{reason[1:]}."
        ) from None


def check_at_least(name: str, value: int, least: int) -> None:
    if value < least:
        raise ConfigError(f"{name} is {value}. Give {least} or more.")


def as_list(given: Any) -> list[Any]:
    """Return the items of an argument that is one path, one table or several of them."""
    return [given] if isinstance(given, str | os.PathLike) or is_table(given) else list(given)
