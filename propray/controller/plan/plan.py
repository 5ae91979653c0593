"""Checks a recipe against its data and encoders before anything trains, and pins what could drift."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from propray import gauges
from propray.backends.base import Backend, Needs, Resources
from propray.controller.plan.checks import check_averaged, check_phases, check_rounds
from propray.controller.plan.external_models import check_tagger, check_teacher
from propray.controller.plan.iteration import Iteration, plan_iteration
from propray.errors import ConfigError
from propray.formats import discovery
from propray.gold.gold import Gold, GoldCache
from propray.paths import to_path
from propray.pool.pool import Pool
from propray.pool.prepare import prepare_pool, stored_pool
from propray.recipe.loading import iteration_recipes, load_recipe, variants_of
from propray.recipe.model import is_vectors
from propray.recipe.schema import Recipe
from propray.recipe.suitability import check_suitable
from propray.recipe.values import language_of
from propray.store.files import digest
from propray.text.units import units

_MOST_ROWS_CHECKED = 100_000


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """With the encoder's revision pinned."""
    gold: Gold
    gold_units: int
    parts: list[discovery.Part]
    """Of the pool."""
    iterations: list["Iteration"]
    """The teacher, then each student; or the phases. An ensemble has those of its first variant."""
    teacher_digest: str | None
    """Of the first teacher, if the recipe names one."""
    tagger_digest: str | None
    variants: dict[str, "Plan"]
    """Of an ensemble."""
    pool: Pool | None = None
    pool_units: int = 0
    """At least as many as the run tags, unless the pool has fewer."""

    @property
    def leaves(self) -> list["Plan"]:
        """The plans that train."""
        return list(self.variants.values()) or [self]

    @property
    def languages(self) -> list[str]:
        """Those that are learned from or that the method names. Any other takes the default route."""
        method = self.recipe.method
        named = {name for own in (*method.rounds, *method.phases) for name in own.languages}  # type: ignore[attr-defined]
        return sorted(named | {language_of(record.lang) for record in self.gold.training_records} - {""})

    @property
    def silver_rows(self) -> int:
        """Tagged per iteration."""
        return min(self.recipe.method.silver_rows(self.gold_units) or self.pool_units, self.pool_units)

    @property
    def inputs_digest(self) -> str:
        gold = [split.digest for split in self.gold.splits.values()]
        pool = self.pool and self.pool.digest(0, self.silver_rows * self.recipe.method.fresh_passes)
        given = (
            self.teacher_digest,
            self.tagger_digest,
            [planned.inputs_digest for planned in self.iterations],
        )
        return digest(gold, pool, given, [own.inputs_digest for own in self.variants.values()])

    def with_variants(self, change: Callable[["Plan"], "Plan"]) -> "Plan":
        variants = {name: change(own) for name, own in self.variants.items()}
        pool = next((own.pool for own in variants.values() if own.pool), None)
        return replace(self, variants=variants, pool=pool)

    def with_pool(self, backend: Backend) -> "Plan":
        recipe = self.recipe
        if self.variants:
            return self.with_variants(lambda own: own.with_pool(backend))
        if not recipe.method.iterations:
            return self
        pool = prepare_pool(to_path(recipe.store), recipe.data, self.parts, self.gold, self._wanted, backend)
        rejected = pool.report["rejected"]
        gauges.Panel("Pool").set(rows_read=pool.report["rows"] + rejected, rows_rejected=rejected)
        plan = replace(self, pool=pool, pool_units=len(pool))
        if any(own.languages for own in recipe.method.rounds) and plan.silver_rows <= _MOST_ROWS_CHECKED:
            check_rounds(recipe, pool.rows(0, plan.silver_rows).read())
        return plan

    def with_stored_pool(self) -> "Plan":
        """Without reading the corpus. If the store lacks the pool, it is taken to suffice."""
        recipe = self.recipe
        if self.variants:
            return self.with_variants(Plan.with_stored_pool)
        if self.pool or not recipe.method.iterations:
            return self
        pool = stored_pool(to_path(recipe.store), recipe.data, self.parts, self.gold, self._wanted)
        return replace(self, pool=pool, pool_units=len(pool) if pool else self._wanted or 2**40)

    @property
    def _wanted(self) -> int | None:
        rows = self.recipe.method.silver_rows(self.gold_units)
        return rows and rows * self.recipe.method.fresh_passes


def make_plan(recipe: Recipe, gold_cache: GoldCache | None = None) -> Plan:
    """Cheap checks come first, so that most mistakes are refused before torch is even imported."""
    gold_cache = gold_cache or GoldCache()
    for own in iteration_recipes(recipe):
        check_suitable(own)
    if recipe.method.variants:
        variants = {name: make_plan(own, gold_cache) for name, own in variants_of(recipe).items()}
        check_averaged(recipe, {name: own.iterations[-1] for name, own in variants.items()})
        return replace(next(iter(variants.values())), recipe=recipe, variants=variants)
    if recipe.data.pool is None and recipe.method.without_pool == "teacher":
        recipe = load_recipe(recipe, {"method.iterations": 0})
    method = recipe.method
    if method.iterations and recipe.data.train and recipe.data.pool is None:
        raise ConfigError(
            "The recipe names no unlabelled text. Add --set data.pool=PATH, "
            "or train on gold alone with --set method.iterations=0."
        )
    gold = gold_cache.of(recipe)
    gold_units = sum(
        len(units(record.text, recipe.data.unit, record.lang)) for record in gold.training_records
    )
    parts = discovery.parts(recipe.data.pool) if method.iterations and recipe.data.pool else []

    check_phases(recipe, gold)
    tagger = check_tagger(recipe) if recipe.model.tagger else None
    iterations = [plan_iteration(own, gold, tagger) for own in iteration_recipes(recipe)]
    if len({(e.encoder_digest, e.recipe.model.head, e.recipe.model.overlaps) for e in iterations}) > 1:
        if method.warm_start:
            raise ConfigError(
                "method.warm_start needs one encoder and head throughout. Drop it or the override."
            )
        if method.phases:
            raise ConfigError("method.phases continue one model, so none may change its encoder.")
    if len({(planned.settings["metric"], *planned.settings["labels"]) for planned in iterations}) > 1:
        raise ConfigError(
            "method.overrides may not change model.typed: a student learns its teacher's labels."
        )
    if len({(planned.recipe.model.tagger, *planned.recipe.model.tag_columns) for planned in iterations}) > 1:
        raise ConfigError("model.tagger and model.tag_columns hold for a whole run. Set them under model.")
    if method.name != "self_training":
        check_averaged(recipe, {str(number): planned for number, planned in enumerate(iterations)})
    pinned = load_recipe(recipe, {"model.revision": iterations[0].recipe.model.revision})
    teacher = check_teacher(recipe, iterations[0].settings) if method.teacher else None
    return Plan(pinned, gold, gold_units, parts, iterations, teacher, tagger and tagger[0], {})


def needs_of(plans: Sequence[Plan]) -> Needs:
    stage_resources, reads = [], {}
    for plan in (leaf for own in plans for leaf in own.leaves):
        stage_resources += [
            Resources.of(plan.recipe.tag),
            *(Resources.of(planned.recipe.train) for planned in plan.iterations),
        ]
        reads.update(
            {to_path(part.path): "data.pool" for part in plan.parts[:1] if part.format != "datasets"}
        )
        models = [planned.recipe.model for planned in plan.iterations]
        folders = [model.encoder for model in models if not model.revision and not is_vectors(model.encoder)]
        reads.update(dict.fromkeys(map(to_path, folders), "model.encoder"))
    return Needs(list(dict.fromkeys(stage_resources)), {to_path(plans[0].recipe.store): "The store"}, reads)
