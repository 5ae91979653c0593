"""Copies a built-in recipe for the user to edit."""

import shutil
from pathlib import Path

from propray.errors import ConfigError, suggest
from propray.recipe.loading import JOBS, built_in_recipes

_SAMPLE_FOLDER = "sample"


def copy_built_in(name: str, target: Path | None = None) -> Path:
    """Copy a built-in recipe with its comments, and return the path of the copy.

    If the recipe uses the sample data, that data is copied to a folder beside it.
    """
    recipes = built_in_recipes()
    if name not in recipes:
        raise ConfigError(f"There is no built-in recipe {name}. {suggest(name, recipes)}")
    target = target or Path(f"{name.replace('/', '-')}.yaml")
    text = recipes[name].read_text(encoding="utf-8")
    if target.exists():
        raise ConfigError(f"{target} exists. Name another file with --output.")
    target.parent.mkdir(parents=True, exist_ok=True)
    if f" {_SAMPLE_FOLDER}/" in text:
        folder = target.with_name(f"{target.stem}-{_SAMPLE_FOLDER}")
        if folder.exists():
            raise ConfigError(f"{folder} exists. Name another file with --output.")
        shutil.copytree(JOBS / _SAMPLE_FOLDER, folder)
        text = text.replace(f" {_SAMPLE_FOLDER}/", f" {folder.name}/")
    target.write_text(text, encoding="utf-8")
    return target
