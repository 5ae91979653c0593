"""Checks a recipe against its data and encoders before anything trains, and pins what could drift."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from propray import gauges, paths
from propray.controller.backend import Backend, Needs, Wish
from propray.controller.gold import Gold, read_gold
from propray.controller.pool.prepare import prepare_pool, stored_pool
from propray.controller.pool.rows import Pool
from propray.controller.teacher import check_teacher
from propray.corpus.units import units
from propray.errors import ConfigError
from propray.formats import layout
from propray.paths import place
from propray.recipe.loading import at_iteration, load_recipe
from propray.recipe.schema import Recipe, gold_share
from propray.store.files import digest
from propray.training.mixer import steps_to_read_silver

_DEFAULT_EPOCHS = 3


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """With the encoder's revision pinned."""
    gold: Gold
    gold_units: int
    parts: list[layout.Part]
    """Of the pool."""
    iterations: list["Iteration"]
    """The teacher, then each student."""
    teacher_digest: str | None
    """Of the first teacher, if the recipe names one."""
    pool: Pool | None = None
    pool_units: int = 0
    """At least as many as the run tags, unless the pool has fewer."""

    @property
    def silver_rows(self) -> int:
        """Tagged per iteration."""
        return min(self.recipe.method.silver_rows(self.gold_units) or self.pool_units, self.pool_units)

    @property
    def inputs_digest(self) -> str:
        gold = [split and split.digest for split in (self.gold.train, self.gold.dev, self.gold.test)]
        pool = self.pool and self.pool.digest(0, self.silver_rows * self.recipe.method.iterations)
        return digest(gold, pool, self.teacher_digest, [entry.encoder_digest for entry in self.iterations])

    def with_pool(self, backend: Backend) -> "Plan":
        recipe = self.recipe
        if not recipe.method.iterations:
            return self
        pool = prepare_pool(place(recipe.store), recipe.data, self.parts, self.gold, self._wanted, backend)
        rejected = pool.report["rejected"]
        gauges.Panel("Pool").set(rows_read=pool.report["rows"] + rejected, rows_rejected=rejected)
        return replace(self, pool=pool, pool_units=len(pool))

    def with_stored_pool(self) -> "Plan":
        """Without reading the corpus. If the store lacks the pool, it is taken to suffice."""
        recipe = self.recipe
        if self.pool or not recipe.method.iterations:
            return self
        pool = stored_pool(place(recipe.store), recipe.data, self.parts, self.gold, self._wanted)
        return replace(self, pool=pool, pool_units=len(pool) if pool else self._wanted or 2**40)

    @property
    def _wanted(self) -> int | None:
        rows = self.recipe.method.silver_rows(self.gold_units)
        return rows and rows * self.recipe.method.iterations


@dataclass(frozen=True)
class Iteration:
    recipe: Recipe
    """With the iteration's overrides applied."""
    settings: dict[str, Any]
    encoder_digest: str


def make_plan(recipe: Recipe, gold: Gold | None = None) -> Plan:
    """Cheap checks come first, so that most mistakes are refused before torch is even imported."""
    if recipe.data.pool is None and recipe.method.without_pool == "teacher":
        recipe = load_recipe(recipe, {"method.iterations": 0})
    method = recipe.method
    if method.iterations and recipe.data.train and recipe.data.pool is None:
        raise ConfigError(
            "The recipe names no unlabelled text. Add --set data.pool=PATH, "
            "or train on gold alone with --set method.iterations=0."
        )
    gold = gold or read_gold(recipe.data)
    gold_units = sum(len(units(record.text, recipe.data.unit, record.lang)) for record in gold.train.records)
    parts = layout.parts(recipe.data.pool) if method.iterations and recipe.data.pool else []

    iterations = [_iteration(at_iteration(recipe, number), gold) for number in range(method.iterations + 1)]
    if (
        method.warm_start
        and len({(entry.encoder_digest, entry.recipe.model.head) for entry in iterations}) > 1
    ):
        raise ConfigError("method.warm_start needs one encoder and head throughout. Drop it or the override.")
    if len({(entry.settings["metric"], *entry.settings["labels"]) for entry in iterations}) > 1:
        raise ConfigError(
            "method.overrides may not change model.typed: a student learns its teacher's labels."
        )
    pinned = load_recipe(recipe, {"model.revision": iterations[0].recipe.model.revision})
    teacher = check_teacher(method, iterations[0].settings) if method.teacher else None
    return Plan(pinned, gold, gold_units, parts, iterations, teacher)


def needs_of(plans: Sequence[Plan]) -> Needs:
    wishes, reads = [], {}
    for plan in plans:
        wishes += [Wish.of(plan.recipe.tag), *(Wish.of(entry.recipe.train) for entry in plan.iterations)]
        reads.update({place(part.path): "data.pool" for part in plan.parts[:1] if part.format != "datasets"})
        models = [entry.recipe.model for entry in plan.iterations]
        reads.update({place(model.encoder): "model.encoder" for model in models if not model.revision})
    return Needs(list(dict.fromkeys(wishes)), {place(plans[0].recipe.store): "The store"}, reads)


def warnings_of(plan: Plan) -> list[str]:
    method, rows = plan.recipe.method, plan.silver_rows
    gold_units, pool_units, iterations = plan.gold_units, plan.pool_units, plan.iterations
    warnings = []
    if method.iterations and (method.silver_rows(gold_units) or 0) > rows:
        warnings.append(f"The pool has only {pool_units:,} units, fewer than method.silver_size asks for.")
    if rows * method.iterations > pool_units:
        warnings.append(
            f"The pool's {pool_units:,} units are too few for {method.iterations} iterations of {rows:,} "
            "fresh ones, so teachers tag some of them again."
        )
    for number, entry in enumerate(iterations[1:], 1):
        share = gold_share(method.ratio_at(number), gold_units, rows)
        read = int(
            training_steps(entry.recipe, number, gold_units, rows)
            * entry.recipe.train.batch_size
            * (1 - share)
        )
        if read < rows:
            warnings.append(
                f"Iteration {number} tags {rows:,} units but trains on only about {read:,}. "
                "Lower method.silver_size, or set method.student_steps=auto."
            )
    return warnings


def training_steps(recipe: Recipe, iteration: int, gold: int, silver: int) -> int:
    """For the iteration's own recipe and the numbers of gold and silver examples."""
    train, method = recipe.train, recipe.method
    steps = train.steps or math.ceil((train.epochs or _DEFAULT_EPOCHS) * gold / train.batch_size)
    overridden = any(
        first <= iteration and {"steps", "epochs"} & set(override.train)
        for first, override in method.overrides.items()
    )
    if iteration == 0 or overridden or method.student_steps == "same":
        return steps
    if isinstance(method.student_steps, int):
        return method.student_steps
    share = gold_share(method.ratio_at(iteration), gold, silver)
    return max(steps, steps_to_read_silver(silver, share, train.batch_size))


def _iteration(recipe: Recipe, gold: Gold) -> Iteration:
    from propray.nn import encoders
    from propray.tasks import TASKS

    model, train = recipe.model, recipe.train
    if train.workers != "auto" and train.workers > train.batch_size:
        raise ConfigError(
            f"train.batch_size ({train.batch_size}) is shared by all workers. Lower train.workers."
        )
    settings = TASKS[recipe.task].settings_for(recipe, gold.train.records)
    commit = encoders.hub_commit(model.encoder, model.revision)
    longest = encoders.longest_input(encoders.load_config(model.encoder, commit))
    if longest and model.max_tokens > longest:
        raise ConfigError(
            f"{model.encoder} reads at most {longest} tokens. Set model.max_tokens={longest} or less."
        )
    folder = place(model.encoder)
    files = [] if commit else [paths.entry(folder / name) for name in sorted(paths.names(folder))]
    pinned = recipe.model_copy(update={"model": model.model_copy(update={"revision": commit})})
    return Iteration(pinned, settings, digest(model.encoder, commit, digest(files)))
