"""Checks a recipe against its data and encoders before anything trains, and pins what could drift."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from propray import gauges, paths
from propray.controller.backend import Backend, Needs, Wish
from propray.controller.given import check_tagger, check_teacher
from propray.controller.gold import Gold, Golds
from propray.controller.pool.prepare import prepare_pool, stored_pool
from propray.controller.pool.rows import Pool
from propray.corpus.units import units
from propray.errors import ConfigError, DataError
from propray.formats import layout, synonyms
from propray.inference.chaining import check_alike
from propray.paths import place
from propray.recipe.learning import Model
from propray.recipe.loading import iteration_recipes, load_recipe, variants_of
from propray.recipe.schema import Recipe
from propray.recipe.suitability import check_suitable, is_vectors
from propray.recipe.values import language_of
from propray.records import Record
from propray.store.files import digest
from propray.training.mixer import steps_to_read_silver

_DEFAULT_EPOCHS = 3
_MOST_ROWS_CHECKED = 100_000


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """With the encoder's revision pinned."""
    gold: Gold
    gold_units: int
    parts: list[layout.Part]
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
        return sorted(named | {language_of(record.lang) for record in self.gold.taught} - {""})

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
        pool = prepare_pool(place(recipe.store), recipe.data, self.parts, self.gold, self._wanted, backend)
        rejected = pool.report["rejected"]
        gauges.Panel("Pool").set(rows_read=pool.report["rows"] + rejected, rows_rejected=rejected)
        plan = replace(self, pool=pool, pool_units=len(pool))
        if any(own.languages for own in recipe.method.rounds) and plan.silver_rows <= _MOST_ROWS_CHECKED:
            _check_rounds(recipe, pool.rows(0, plan.silver_rows).read())
        return plan

    def with_stored_pool(self) -> "Plan":
        """Without reading the corpus. If the store lacks the pool, it is taken to suffice."""
        recipe = self.recipe
        if self.variants:
            return self.with_variants(Plan.with_stored_pool)
        if self.pool or not recipe.method.iterations:
            return self
        pool = stored_pool(place(recipe.store), recipe.data, self.parts, self.gold, self._wanted)
        return replace(self, pool=pool, pool_units=len(pool) if pool else self._wanted or 2**40)

    @property
    def _wanted(self) -> int | None:
        rows = self.recipe.method.silver_rows(self.gold_units)
        return rows and rows * self.recipe.method.fresh_passes


@dataclass(frozen=True)
class Iteration:
    recipe: Recipe
    """With the iteration's overrides applied."""
    settings: dict[str, Any]
    encoder_digest: str
    inputs_digest: str
    """Of the encoder, and of the synonyms and tagger that training reads."""


def make_plan(recipe: Recipe, golds: Golds | None = None) -> Plan:
    """Cheap checks come first, so that most mistakes are refused before torch is even imported."""
    golds = golds or Golds()
    for own in iteration_recipes(recipe):
        check_suitable(own)
    if recipe.method.variants:
        variants = {name: make_plan(own, golds) for name, own in variants_of(recipe).items()}
        _check_averaged(recipe, {name: own.iterations[-1] for name, own in variants.items()})
        return replace(next(iter(variants.values())), recipe=recipe, variants=variants)
    if recipe.data.pool is None and recipe.method.without_pool == "teacher":
        recipe = load_recipe(recipe, {"method.iterations": 0})
    method = recipe.method
    if method.iterations and recipe.data.train and recipe.data.pool is None:
        raise ConfigError(
            "The recipe names no unlabelled text. Add --set data.pool=PATH, "
            "or train on gold alone with --set method.iterations=0."
        )
    gold = golds.of(recipe)
    gold_units = sum(len(units(record.text, recipe.data.unit, record.lang)) for record in gold.taught)
    parts = layout.parts(recipe.data.pool) if method.iterations and recipe.data.pool else []

    _check_phases(recipe, gold)
    tagger = check_tagger(recipe) if recipe.model.tagger else None
    iterations = [_iteration(own, gold, tagger) for own in iteration_recipes(recipe)]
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
        _check_averaged(recipe, {str(number): planned for number, planned in enumerate(iterations)})
    pinned = load_recipe(recipe, {"model.revision": iterations[0].recipe.model.revision})
    teacher = check_teacher(recipe, iterations[0].settings) if method.teacher else None
    return Plan(pinned, gold, gold_units, parts, iterations, teacher, tagger and tagger[0], {})


def _check_averaged(recipe: Recipe, members: Mapping[str, Iteration]) -> None:
    check_alike({name: {"task": recipe.task, "settings": own.settings} for name, own in members.items()})
    ranked = recipe.method.nudge or recipe.method.multipliers
    if ranked and not next(iter(members.values())).settings["positive"]:
        raise ConfigError("method.nudge and method.multipliers are for two classes. Remove them.")


def _check_phases(recipe: Recipe, gold: Gold) -> None:
    for number, phase in enumerate(recipe.method.phases, 1):
        if not (split := gold.splits.get(phase.gold)):
            raise ConfigError(
                f"Phase {number} learns from in-language gold. Add --set data.in_language=PATH."
            )
        present = {language_of(record.lang) for record in split.records}
        for language in (own for own in phase.languages if phase.each_language and own not in present):
            raise DataError(
                f"Phase {number} trains on {language} alone, but no row of data.{phase.gold} has that lang. "
                "Move it to the languages of an earlier phase."
            )


def _check_rounds(recipe: Recipe, silver: Sequence[Record]) -> None:
    present = {language_of(record.lang) for record in silver}
    for number, own in enumerate(recipe.method.rounds[: recipe.method.iterations], 1):
        if own.languages and not present & set(own.languages):
            raise DataError(
                f"{recipe.data.pool} gives round {number} no silver: no row has the language "
                f"{' or '.join(own.languages)}. Set lang beside the path, or raise method.silver_size."
            )


def needs_of(plans: Sequence[Plan]) -> Needs:
    wishes, reads = [], {}
    for plan in (leaf for own in plans for leaf in own.leaves):
        wishes += [Wish.of(plan.recipe.tag), *(Wish.of(planned.recipe.train) for planned in plan.iterations)]
        reads.update({place(part.path): "data.pool" for part in plan.parts[:1] if part.format != "datasets"})
        models = [planned.recipe.model for planned in plan.iterations]
        folders = [model.encoder for model in models if not model.revision and not is_vectors(model.encoder)]
        reads.update(dict.fromkeys(map(place, folders), "model.encoder"))
    return Needs(list(dict.fromkeys(wishes)), {place(plans[0].recipe.store): "The store"}, reads)


def training_steps(recipe: Recipe, iteration: int, gold: int, silver: int) -> int:
    """For the iteration's own recipe and the numbers of gold and silver examples."""
    train, method = recipe.train, recipe.method
    steps = train.steps or math.ceil((train.epochs or _DEFAULT_EPOCHS) * gold / train.batch_size)
    overridden = any({"steps", "epochs"} & set(override.train) for override in method.changes_at(iteration))
    counted = silver * method.upsample
    if iteration == 0 or overridden or method.student_steps == "same":
        return steps or math.ceil((train.epochs or _DEFAULT_EPOCHS) * counted / train.batch_size)
    if isinstance(method.student_steps, int):
        return method.student_steps
    share = method.gold_share(iteration, gold, silver)
    return max(steps, steps_to_read_silver(counted, share, train.batch_size))


def _iteration(recipe: Recipe, gold: Gold, tagger: tuple[str, list[str]] | None) -> Iteration:
    from propray.tasks import TASKS

    model, train = recipe.model, recipe.train
    if train.workers != "auto" and train.workers > train.batch_size:
        raise ConfigError(
            f"train.batch_size ({train.batch_size}) is shared by all workers. Lower train.workers."
        )
    settings = TASKS[recipe.task].settings_for(recipe, gold.taught)
    inputs: list[Any] = []
    if tagger and TASKS[recipe.task].tagger_gives == "tags":
        inputs, settings["tagger_labels"] = [tagger[0]], tagger[1] or [""]
    if train.augment.method == "synonyms":
        inputs += map(paths.entry, synonyms.files(place(str(train.augment.synonyms))))
    commit, version = _encoder_version(model)
    pinned = recipe.model_copy(update={"model": model.model_copy(update={"revision": commit})})
    return Iteration(pinned, settings, version, digest(version, inputs))


def _encoder_version(model: Model) -> tuple[str | None, str]:
    """Its commit on the hub, if it has one, and what stands for it in a key."""
    from propray.nn import encoders

    own = place(model.encoder)
    if is_vectors(model.encoder):
        if not own.is_file():
            raise ConfigError(f"There is no file of word vectors {own}. Correct model.encoder.")
        return None, digest(paths.entry(own), model.vocabulary, model.gru_size)
    commit = encoders.hub_commit(model.encoder, model.revision)
    encoders.check_weights(model.encoder, commit)
    longest = encoders.longest_input(encoders.load_config(model.encoder, commit))
    if longest and model.max_tokens > longest:
        raise ConfigError(
            f"{model.encoder} reads at most {longest} tokens. Set model.max_tokens={longest} or less."
        )
    files = [] if commit else [paths.entry(own / name) for name in sorted(paths.names(own))]
    return commit, digest(model.encoder, commit, digest(files))
