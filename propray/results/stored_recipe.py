"""Reads the recipe that a run left in its output folder."""

import tempfile
from pathlib import Path

from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Recipe
from propray.results.overwrite_checks import RECIPE
from propray.results.result import RESULT


def recipe_of_run(run: AnyPath) -> Recipe:
    """Return the resolved recipe of a finished run, whose folder may be on disk or in S3."""
    stored = run / RECIPE
    if not ((run / RESULT).is_file() and stored.is_file()):
        raise ConfigError(f"{run} is not the output of a finished run. Name one, or a sweep's cell.")
    if isinstance(stored, Path):
        return load_recipe(stored)
    with tempfile.TemporaryDirectory(prefix="propray-") as folder:
        (copy := Path(folder, stored.name)).write_bytes(stored.read_bytes())
        return load_recipe(copy)
