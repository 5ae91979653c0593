"""Raising a size never lowers it, and a recipe of format 1 keeps its floors as they were."""

import pytest

from propray.controller.plan.iteration import training_steps
from propray.recipe.loading import at_iteration, load_recipe, variants_of
from propray.recipe.sweep_cells import cells_of


@pytest.mark.parametrize("name", ["classification", "entities", "regression"])
@pytest.mark.parametrize("prefix", ["", "cpu/"])
def test_raising_a_size_never_lowers_it(prefix, name):
    default = load_recipe(prefix + name)
    raised = load_recipe(prefix + name, {"method.silver_size": "8x", "train.epochs": 10})
    (cell,) = cells_of(default, {"method.silver_size": ["8x"], "train.epochs": [10]}, [])
    for recipe in (raised, cell.recipe):
        for gold in (4, 40, 4000, 40_000):
            assert recipe.method.silver_rows(gold) >= default.method.silver_rows(gold)
            assert training_steps(recipe, 0, gold, 0) >= training_steps(default, 0, gold, 0)


def test_a_floor_of_zero_gives_the_exact_size():
    keys = {"method.min_silver": 0, "train.min_steps": 0, "method.silver_size": "8x", "train.epochs": 10}
    recipe = load_recipe("cpu/classification", keys)
    assert (recipe.method.silver_rows(40), training_steps(recipe, 0, 40, 0)) == (320, 25)


def test_a_language_model_is_not_asked_for_the_floor_of_another_recipe():
    assert load_recipe("cpu/from_llm", {"method.silver_size": "2x"}).method.silver_rows(40) == 80


@pytest.mark.parametrize(("format", "floor"), [(1, 0), (2, 150)])
def test_changes_within_a_recipe_drop_the_floor_only_in_format_1(format, floor):
    recipe = load_recipe("cpu/classification", {"format": format, "train.epochs": 5})
    assert recipe.train.min_steps == 150
    overridden = load_recipe(recipe, {"method.overrides.1.train.epochs": 2})
    ensemble = load_recipe(recipe, {"method.name": "ensemble", "method.variants.a": {"train.epochs": 2}})
    (cell,) = cells_of(recipe, {"train.epochs": [2]}, [])
    for changed in (at_iteration(overridden, 1), variants_of(ensemble)["a"], cell.recipe):
        assert changed.train.min_steps == floor
