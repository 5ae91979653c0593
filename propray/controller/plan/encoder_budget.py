"""Estimates the arithmetic of a run with some encoder, and shortens the run to fit a limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from propray.controller.plan.iteration import training_steps
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Recipe
from propray.training.job import MAX_ANCHORS

_BYTES_PER_TOKEN = 4.5
_PASSES_PER_TRAINING_STEP = 3
"""The backward pass costs two forward passes."""
_PASSES_OVER_SILVER = 3
"""The silver is selected, labelled, and labelled again."""
_SHARE_FOR_MIN_STEPS = 0.2
_LEAST_SILVER = 2000


@dataclass(frozen=True)
class Workload:
    """The amount of text that a run reads."""

    gold_units: int
    pool_units: int
    tokens_per_unit: float
    tokens_per_example: float

    @classmethod
    def of(cls, recipe: Recipe, texts: Sequence[str], gold_units: int, pool_units: int) -> "Workload":
        """Estimate the lengths from some of the units' `texts`, with no need for a tokenizer."""
        lengths = [2 + len(text.encode()) / _BYTES_PER_TOKEN for text in texts] or [2]
        per_example = fmean(min(length, recipe.model.max_tokens) for length in lengths)
        reads_one_window = recipe.model.long_text in ("start", "ends")
        return cls(gold_units, pool_units, per_example if reads_one_window else fmean(lengths), per_example)

    def tokens(self, recipe: Recipe) -> float:
        """Return the cost of the run, as a number of tokens that go forward through the encoder."""
        method, windows = recipe.method, self.tokens_per_unit / self.tokens_per_example
        silver = self.silver_units(recipe)
        gold_examples, silver_examples = round(self.gold_units * windows), round(silver * windows)
        steps = 0 if method.teacher else training_steps(recipe, 0, gold_examples, 0)
        students = method.iterations if silver else 0
        if students:
            steps += students * training_steps(recipe, 1, gold_examples, silver_examples)
        labelled = students * silver * self.tokens_per_unit
        return steps * self.tokens_per_step(recipe) + _PASSES_OVER_SILVER * labelled

    def silver_units(self, recipe: Recipe) -> int:
        return min(recipe.method.silver_rows(self.gold_units) or self.pool_units, self.pool_units)

    def tokens_per_step(self, recipe: Recipe) -> float:
        return _PASSES_PER_TRAINING_STEP * recipe.train.batch_size * self.tokens_per_example


def size_of(name: str) -> tuple[int, int]:
    """Return an encoder's width, and the multiplications and additions of its weights for one token."""
    from propray.nn.encoders import load_config

    config = load_config(name, None)
    return config.hidden_size, 2 * 12 * config.num_hidden_layers * config.hidden_size**2


def examples_for_graph(recipe: Recipe, graph_encoder: str, silver: int) -> float:
    """Return what a graph encoder adds to a student, as examples that go forward through the student.

    It embeds the silver, and the student predicts its anchors in every round.
    """
    times_slower = size_of(graph_encoder)[1] / size_of(recipe.model.encoder)[1]
    return times_slower * silver + recipe.method.relabel * min(silver, MAX_ANCHORS)


def affords_graph(recipe: Recipe, workload: Workload, graph_encoder: str) -> bool:
    """Return whether the run fits its limit with this graph encoder too."""
    examples = examples_for_graph(recipe, graph_encoder, workload.silver_units(recipe))
    tokens = workload.tokens(recipe) + recipe.method.iterations * examples * workload.tokens_per_unit
    teraflops = tokens * size_of(recipe.model.encoder)[1] / 1e12
    return teraflops <= (recipe.model.candidates.max_teraflops or math.inf)


def lowered_floors(recipe: Recipe, workload: Workload, operations: int) -> tuple[dict[str, int], bool]:
    """Return the floors to lower for an encoder with these `operations` a token, and whether the run fits."""
    if not (teraflops := recipe.model.candidates.max_teraflops):
        return {}, True
    limit, floors = teraflops * 1e12 / operations, dict[str, int]()

    def fits() -> bool:
        return workload.tokens(load_recipe(recipe, floors)) <= limit

    min_steps = math.ceil(_SHARE_FOR_MIN_STEPS * limit / workload.tokens_per_step(recipe))
    if not fits() and min_steps < recipe.train.min_steps:
        floors["train.min_steps"] = min_steps
    min_silver = min(recipe.method.min_silver, workload.pool_units)
    while min_silver > _LEAST_SILVER and not fits():
        min_silver = floors["method.min_silver"] = max(_LEAST_SILVER, round(0.85 * min_silver / 100) * 100)
    return floors, fits()
