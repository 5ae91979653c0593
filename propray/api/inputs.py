"""Turns the arguments of a command into validated settings."""

import os
from typing import Any

from pydantic import ValidationError

from propray.errors import ConfigError
from propray.paths import to_path
from propray.recipe.data import Source

PathLike = str | os.PathLike[str]


def source_of(path: PathLike, **options: Any) -> Source:
    """Build a validated `Source` from a path and reading options.

    Several label columns may be separated by commas, as they are on the command line.
    """
    if isinstance(columns := options.get("label_column"), str) and "," in columns:
        options["label_column"] = [name.strip() for name in columns.split(",") if name.strip()]
    name = os.fspath(path)
    return validated(Source, path=name if "://" in name else str(to_path(name)), **options)


def validated(section: Any, **values: Any) -> Any:
    """Build a recipe section from `values`, and raise `ConfigError` if one of them is invalid."""
    try:
        return section(**values)
    except ValidationError as error:
        problem = error.errors()[-1]
        raise ConfigError(f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}.") from None
