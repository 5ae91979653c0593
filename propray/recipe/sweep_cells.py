"""Expands a recipe's grid and variants into the cells of a sweep, each a validated recipe."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from propray.errors import ConfigError
from propray.recipe.loading import load_recipe, parse_value, with_dropped_floors
from propray.recipe.schema import Recipe, Sweep

MOST_CELLS = 1000
_UNSWEEPABLE_KEYS = ("name", "backend", "store", "tracking", "sweep", "extends", "format")
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Cell:
    """One run of a sweep."""

    name: str
    """A name that is unique in the sweep and safe to use for a folder."""
    setting: dict[str, Any]
    """The cell's `variant` and grid values, without the seed. Cells with the same setting are repeats."""
    recipe: Recipe


def parse_grid(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """Parse `--grid` assignments, so that `["seed=0,1"]` becomes `{"seed": [0, 1]}`.

    A comma inside brackets or quotes does not separate values.
    """
    grid = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        values = re.findall(r"""(?:\[[^]]*]|\{[^}]*}|"[^"]*"|'[^']*'|[^,])+""", text)
        if not key or not values or key in grid:
            raise ConfigError(
                f"--grid {assignment}: write KEY=V1,V2 once per key, such as method.ratio=1:1,1:4."
            )
        grid[key] = [parse_value(value.strip()) for value in values]
    return grid


def cells_of(recipe: Recipe, grid: Mapping[str, Sequence[Any]], fixed: Sequence[str]) -> list[Cell]:
    """Return a cell for each combination of a variant and grid values.

    `grid` adds keys to the recipe's grid or replaces them. `fixed` lists the keys set by `--set`, which are
    removed from the recipe's grid and variants.
    """
    grid = _merge_grids(recipe, grid, fixed)
    variants = recipe.sweep.variants
    _check_sweep(grid, variants, fixed)
    keys = sorted(grid, key=lambda key: key == "seed")
    control = {"method.control": recipe.method.control is not False}
    base = load_recipe(recipe.model_copy(update={"sweep": Sweep()}), control)

    def as_written(changes: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in with_dropped_floors(base, changes).items() if key not in fixed}

    cells: dict[str, Cell] = {}
    name_by_recipe: dict[str, str] = {}
    for variant, *values in product(variants or [""], *(grid[key] for key in keys)):
        grid_values = dict(zip(keys, values, strict=True))
        changes = variants.get(variant, {})
        name = _unique_cell_name(
            [variant, *(f"{key.rpartition('.')[2]}={show(grid_values[key])}" for key in keys)], cells
        )
        variant_recipe = load_recipe(base, as_written(changes), f"variant {variant}:")
        cell_recipe = load_recipe(variant_recipe, {**as_written(grid_values), "name": name}, "grid")
        grid_values.pop("seed", None)
        setting = json.loads(json.dumps(({"variant": variant} if variant else {}) | grid_values, default=str))
        cells[name] = Cell(name, setting, cell_recipe)
        twin = name_by_recipe.setdefault(cell_recipe.model_dump_json(exclude={"name"}), name)
        if twin != name:
            raise ConfigError(f"The cells {twin} and {name} come to the same recipe. Remove one of them.")
    return list(cells.values())


def with_grid(recipe: Recipe, grid: Mapping[str, Sequence[Any]], fixed: Sequence[str]) -> Recipe:
    """Return a recipe whose `sweep` section alone gives the cells of `cells_of(recipe, grid, fixed)`."""
    variants = {
        name: {key: value for key, value in changes.items() if key not in fixed}
        for name, changes in recipe.sweep.variants.items()
    }
    sweep = {"grid": _merge_grids(recipe, grid, fixed), "variants": variants}
    return load_recipe(recipe.model_copy(update={"sweep": Sweep()}), {"sweep": sweep})


def _merge_grids(
    recipe: Recipe, grid: Mapping[str, Sequence[Any]], fixed: Sequence[str]
) -> dict[str, Sequence[Any]]:
    return {**{key: values for key, values in recipe.sweep.grid.items() if key not in fixed}, **grid}


def show(value: Any) -> str:
    """Format a value in the way that `--set` takes it."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _check_sweep(
    grid: Mapping[str, Sequence[Any]], variants: Mapping[str, Any], fixed: Sequence[str]
) -> None:
    if not grid and not variants:
        raise ConfigError("There is nothing to sweep. Add --grid KEY=V1,V2, such as --grid seed=0,1,2.")
    varied = [key for changes in variants.values() for key in changes]
    for key in [*grid, *varied]:
        if key.partition(".")[0] in _UNSWEEPABLE_KEYS:
            raise ConfigError(f"{key} is the same for a whole sweep. Set it with --set, or in the recipe.")
        if key in grid and key in [*varied, *fixed]:
            raise ConfigError(f"{key} is in the grid and also in a variant or --set. Keep one of them.")
    if "seed" in varied:
        raise ConfigError("A variant may not set the seed. Put seeds in the grid: seed: [0, 1, 2].")
    for key, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ConfigError(f"grid {key}: give a list of values, not {values!r}.")
        if len(set(map(show, values))) < len(values):
            raise ConfigError(f"grid {key}: a value comes twice, and would be counted twice. Remove one.")
    ratios = grid.get("method.ratio", ())
    if len(ratios) == 1 and isinstance(ratios[0], list):
        raise ConfigError(
            "grid method.ratio: a list in brackets is one ratio per iteration, in a single cell. "
            "To sweep ratios, write method.ratio=1:1,1:4; to fix a list, use --set."
        )
    count = max(1, len(variants)) * math.prod(map(len, grid.values()))
    if count > MOST_CELLS:
        raise ConfigError(f"The sweep has {count:,} cells, and the limit is {MOST_CELLS:,}. Cut it in parts.")


def _unique_cell_name(parts: Sequence[str], taken: Mapping[str, Cell]) -> str:
    # The last part of a path or a Hub name is enough to recognise it.
    words = [re.sub(r"=.*/(?=.)", "=", part) for part in parts if part]
    stem = (
        re.sub(r"[^\w.+=-]+", "-", "_".join(words), flags=re.ASCII).strip(".+=-")[:_MAX_NAME_LENGTH] or "cell"
    )
    name, number = stem, 1
    while name.lower() in map(str.lower, taken):
        number += 1
        name = f"{stem}_{number}"
    return name
