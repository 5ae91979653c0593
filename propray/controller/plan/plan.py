"""Checks a recipe against its data and encoders before anything trains, and pins what could drift."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from propray import gauges
from propray.backends.base import Backend, JobRequirements, Resources
from propray.controller.plan import checks
from propray.controller.plan.described_teacher import DescribedTeacher, read_teacher
from propray.controller.plan.encoder_choice import AUTO, EncoderChoice, EncoderChoices
from propray.controller.plan.external_models import check_tagger, check_teacher
from propray.controller.plan.fast_student import following_teacher
from propray.controller.plan.iteration import Iteration, plan_iteration
from propray.controller.plan.request_rounds import RequestRounds
from propray.controller.plan.selection import plan_selection
from propray.controller.plan.teacher_labels import teachers_label_records, with_positive_class
from propray.errors import ConfigError
from propray.formats.files import discovery
from propray.gold.gold import Gold, GoldCache
from propray.paths import AnyPath, to_path
from propray.pool.pool import Pool
from propray.pool.prepare import prepare_pool, stored_pool
from propray.pool.select import Selection
from propray.recipe.loading import iteration_recipes, load_recipe, variants_of
from propray.recipe.model import is_word_vector_file
from propray.recipe.schema import Recipe
from propray.recipe.suitability import check_suitable
from propray.recipe.values import language_of
from propray.records import from_table
from propray.store.files import digest
from propray.text.units import units

_MAX_ROWS_CHECKED = 100_000


@dataclass(frozen=True)
class Plan:
    """A checked recipe, with the gold, pool and pinned models that its run uses."""

    recipe: Recipe
    """The recipe with the encoder's revision pinned."""
    gold: Gold
    gold_units: int
    parts: list[discovery.Part]
    """The files or shards that make up the pool."""
    iterations: list[Iteration]
    """The teacher's iteration and then each student's, or else one for each phase.

    An ensemble has those of its first variant.
    """
    teacher_digest: str | None
    """The digest of the first teacher, if the recipe names one."""
    tagger_digest: str | None
    variants: dict[str, "Plan"]
    """The plan of each variant of an ensemble, by name."""
    described_teacher: DescribedTeacher | None = None
    """The first teacher, if it is made from class names or terms."""
    pool: Pool | None = None
    pool_units: int = 0
    """The number of pool units, which is at least as many as the run tags unless the pool has fewer."""
    encoder_choice: EncoderChoice | None = None
    """What `model.encoder: auto` came to, if the recipe had that value."""

    @property
    def leaves(self) -> list["Plan"]:
        """The plans that train models: an ensemble's variants, or else this plan."""
        return list(self.variants.values()) or [self]

    @property
    def languages(self) -> list[str]:
        """The languages that are learned from or that the method names. Others take the default route."""
        method = self.recipe.method
        named = {name for step in (*method.rounds, *method.phases) for name in step.languages}  # type: ignore[attr-defined]
        return sorted(named | {language_of(record.lang) for record in self.gold.training_records} - {""})

    def warm_start(self, iteration: int) -> bool:
        """Return whether this iteration's student of self-training starts from its teacher's weights."""
        method = self.recipe.method
        if self.iterations[iteration].recipe.uses_ngrams:
            return False
        if (keys := method.teacher_keys) and iteration == 1:
            has_weights = keys.kind == "embeddings" and self.iterations[0].recipe.model.head == "cosine"
            if not has_weights:
                return False
        if method.warm_start == "auto":
            is_own = method.name == "self_training" and not method.teacher_name
            return is_own and checks.share_architecture(self.iterations)
        return method.warm_start

    def ratio_at(self, iteration: int) -> str:
        """Return the ratio gold:silver that this iteration's student draws, for showing."""
        return self.recipe.method.ratio_at(iteration) if self.gold.train.records else "0:1"

    @property
    def students(self) -> int:
        """The number of students to train, which is 0 if nothing in the pool is on-task."""
        return 0 if self.pool is not None and not self.pool else self.recipe.method.iterations

    @property
    def selection(self) -> Selection | None:
        """How the pool's on-task units are selected, or None if the whole pool is used."""
        gold = self.gold.training_records
        return plan_selection(self.iterations[0], gold, self.described_teacher, self._pool_rows_needed)

    @property
    def trains_controls(self) -> bool:
        """Whether each student gets a control, which learns from the gold alone and so needs some."""
        has_gate = self.recipe.task_info.finds_spans and self.iterations[-1].recipe.uses_ngrams
        return self.recipe.method.control is True and bool(self.gold.train.records) and not has_gate

    @property
    def silver_rows(self) -> int:
        """The number of pool rows that each iteration tags."""
        return min(self.recipe.method.silver_rows(self.gold_units) or self.pool_units, self.pool_units)

    @property
    def inputs_digest(self) -> str:
        """The digest of all that the run reads: its gold, its pool rows and the models it starts from."""
        gold = [split.digest for split in self.gold.splits.values()]
        pool = self.pool.digest(0, self.silver_rows * self.recipe.method.fresh_passes) if self.pool else None
        models = self.teacher_digest, self.tagger_digest, [step.inputs_digest for step in self.iterations]
        return digest(gold, pool, models, [variant.inputs_digest for variant in self.variants.values()])

    def with_variants(self, change: Callable[["Plan"], "Plan"]) -> "Plan":
        """Return the plan with `change` applied to each variant, and the first pool that any of them has."""
        if not self.variants:
            return self
        variants = {name: change(variant) for name, variant in self.variants.items()}
        pool = next((variant.pool for variant in variants.values() if variant.pool is not None), None)
        return replace(self, variants=variants, pool=pool)

    def with_pool(self, backend: Backend) -> "Plan":
        """Return the plan with its pool, which is prepared from the corpus unless the store has it."""
        recipe = self.recipe
        if self.encoder_choice:
            self.encoder_choice.remember(to_path(recipe.store))
        if self.variants:
            return self.with_variants(lambda variant: variant.with_pool(backend))
        if not recipe.method.iterations:
            self._check_request_cap()
            return self
        prepare = functools.partial(
            prepare_pool, to_path(recipe.store), recipe.data, self.parts, self.gold, backend=backend
        )
        pool = prepare(self._pool_rows_needed)
        if selection := self.selection:
            pool = selection.run(pool, prepare, backend)
        if rounds := self._request_rounds:
            pool = rounds.run(pool, self.gold.scored_records, backend)
        rejected = pool.report["rejected"]
        gauges.Panel("Pool").set(rows_read=pool.report["rows"] + rejected, rows_rejected=rejected)
        plan = replace(self, pool=pool, pool_units=len(pool))
        plan._check_request_cap()
        rounds_name_languages = any(current_round.languages for current_round in recipe.method.rounds)
        if rounds_name_languages and plan.silver_rows <= _MAX_ROWS_CHECKED:
            checks.check_rounds(recipe, pool.rows(0, plan.silver_rows).read())
        return plan

    def with_stored_pool(self) -> "Plan":
        """Return the plan with the pool that the store has, without reading the corpus.

        If the store lacks the pool, it is assumed to be large enough.
        """
        recipe = self.recipe
        if self.variants:
            return self.with_variants(Plan.with_stored_pool)
        if self.pool is not None or not recipe.method.iterations:
            return self
        pool = stored_pool(to_path(recipe.store), recipe.data, self.parts, self.gold, self._pool_rows_needed)
        if pool and (selection := self.selection):
            pool = selection.stored(pool)
        if pool and (rounds := self._request_rounds):
            pool = rounds.stored(pool) or pool
        return replace(
            self, pool=pool, pool_units=self._pool_rows_needed or 2**40 if pool is None else len(pool)
        )

    def _check_request_cap(self) -> None:
        """Refuse a run that would stop at the cap on requests to its language model, before it sends any."""
        if (teacher := self.described_teacher) and (cache := teacher.response_cache(self.recipe)):
            teacher.check_loaded_file(cache)
            # More rows than these are over the cap, whichever of them have answers.
            rows = min(self.silver_rows, cache.sent + cache.max_requests + 1)
            silver = from_table(self.pool.rows(0, rows).read()) if self.pool else []
            cache.check_room_for(teacher.texts_to_ask([*self.gold.scored_records, *silver], self.recipe))

    @property
    def _request_rounds(self) -> RequestRounds | None:
        requests = self.recipe.method.silver_rows(self.gold_units)
        return RequestRounds.of(self.described_teacher, self.iterations[0], requests)

    @property
    def _pool_rows_needed(self) -> int | None:
        """The number of pool rows that all iterations ask for together, or None for the whole pool."""
        if rounds := self._request_rounds:
            return rounds.candidates
        method = self.recipe.method
        rows = method.silver_rows(self.gold_units)
        searched = method.search_size if method.search_rounds else 0
        return rows and max(rows * method.fresh_passes, searched)


def make_plan(
    recipe: Recipe, gold_cache: GoldCache | None = None, encoder_choices: EncoderChoices | None = None
) -> Plan:
    """Check a recipe against its data and encoders, and return its plan, which has no pool yet.

    Cheap checks come first, so that most mistakes are refused before torch is even imported.
    """
    gold_cache, encoder_choices = gold_cache or GoldCache(), encoder_choices or EncoderChoices()
    recipe = following_teacher(recipe)
    check_suitable(recipe)
    if recipe.method.variants:
        recipe, choice = encoder_choices.resolve(recipe, gold_cache.of(recipe))
        variants = {
            name: make_plan(variant, gold_cache, encoder_choices)
            for name, variant in variants_of(recipe).items()
        }
        checks.check_averaged(
            recipe, {name: variant_plan.iterations[-1] for name, variant_plan in variants.items()}
        )
        checks.check_fitted_on_dev(recipe, gold_cache.of(recipe))
        return replace(next(iter(variants.values())), recipe=recipe, variants=variants, encoder_choice=choice)
    if recipe.data.pool is None and recipe.method.without_pool == "teacher":
        recipe = load_recipe(recipe, {"method.iterations": 0})
    method = recipe.method
    if method.iterations and (recipe.data.train or method.teacher) and recipe.data.pool is None:
        raise ConfigError(
            "The recipe names no unlabelled text. Add --set data.pool=PATH, "
            "or train on gold alone with --set method.iterations=0."
        )
    gold = gold_cache.of(recipe)
    gold_units = sum(
        len(units(record.text, recipe.data.unit, record.lang)) for record in gold.training_records
    )
    parts = discovery.parts(recipe.data.pool) if method.iterations and recipe.data.pool else []

    checks.check_gold(recipe, gold)
    tagger = check_tagger(recipe) if recipe.model.tagger else None
    described = read_teacher(recipe, method.teacher_keys, gold) if method.teacher_keys else None
    teachers_rows = teachers_label_records(recipe, gold, described)
    recipe = with_positive_class(recipe, gold, teachers_rows)
    recipe, choice = encoder_choices.resolve(recipe, gold, teachers_rows)
    if any(step.model.encoder == AUTO for step in iteration_recipes(recipe)):
        raise ConfigError("model.encoder: auto chooses for the whole run. In an override, name an encoder.")
    labelled = [*gold.training_records, *teachers_rows]
    iterations = [
        plan_iteration(iteration_recipe, labelled, tagger) for iteration_recipe in iteration_recipes(recipe)
    ]
    checks.check_iterations(recipe, iterations)
    pinned = load_recipe(recipe, {"model.revision": iterations[0].recipe.model.revision})
    teacher = check_teacher(recipe, iterations[0].settings) if method.teacher_name else None
    teacher = described.digest(iterations[0]) if described else teacher
    plan = Plan(pinned, gold, gold_units, parts, iterations, teacher, tagger and tagger[0], {}, described)
    return replace(plan, encoder_choice=choice)


def cluster_needs(plans: Sequence[Plan]) -> JobRequirements:
    """Return what the plans need of a cluster: each stage's resources, and the paths that workers use."""
    stage_resources, reads = [], dict[AnyPath, str]()
    for plan in (leaf for parent in plans for leaf in parent.leaves):
        recipes = [planned.recipe for planned in plan.iterations]
        stage_resources += [Resources.of(plan.recipe.tag), *(Resources.of(step.train) for step in recipes)]
        reads |= {to_path(part.path): "data.pool" for part in plan.parts[:1] if part.format != "datasets"}
        for step in recipes:
            if not (step.model.revision or is_word_vector_file(step.model.encoder) or step.uses_ngrams):
                reads[to_path(step.model.encoder)] = "model.encoder"
            if (name := step.method.graph_encoder) and to_path(name).is_dir():
                reads[to_path(name)] = "method.graph_encoder"
    return JobRequirements(
        list(dict.fromkeys(stage_resources)), {to_path(plans[0].recipe.store): "The store"}, reads
    )
