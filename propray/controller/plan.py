"""Checks a recipe against its data and encoders before anything trains, and pins what could drift."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propray import formats, progress
from propray.controller.gold import Gold, read_gold
from propray.corpus.pool import write_pool
from propray.corpus.units import units
from propray.errors import ConfigError, DataError
from propray.formats import layout
from propray.recipe.loading import at_iteration, load_recipe
from propray.recipe.schema import Recipe, gold_share
from propray.store.files import digest, listing_digest
from propray.store.stages import Stage
from propray.training.mixer import steps_to_read_silver

_DEFAULT_EPOCHS = 3
REJECTED = "rejected.jsonl"


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """With the encoder's revision pinned."""
    gold: Gold
    gold_units: int
    pool: Stage | None
    pool_units: int
    silver_rows: int
    """Tagged per iteration."""
    iterations: list["Iteration"]
    """The teacher, then each student."""
    warnings: list[str]

    @property
    def inputs_digest(self) -> str:
        gold = [split and split.digest for split in (self.gold.train, self.gold.dev, self.gold.test)]
        return digest(gold, self.pool and self.pool.key, [entry.encoder_digest for entry in self.iterations])


@dataclass(frozen=True)
class Iteration:
    recipe: Recipe
    """With the iteration's overrides applied."""
    settings: dict[str, Any]
    encoder_digest: str


def make_plan(recipe: Recipe) -> Plan:
    """Cheap checks come first, so that most mistakes are refused before torch is even imported."""
    method = recipe.method
    if method.iterations and recipe.data.train and recipe.data.pool is None:
        raise ConfigError(
            "The recipe names no unlabelled text. Add --set data.pool=PATH, "
            "or train on gold alone with --set method.iterations=0."
        )
    gold = read_gold(recipe.data)
    gold_units = sum(len(units(record.text, recipe.data.unit, record.lang)) for record in gold.train.records)
    pool = prepare_pool(recipe) if method.iterations else None
    pool_units = pool.summary["units"] if pool else 0
    rows = method.silver_rows(gold_units, pool_units)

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

    warnings = []
    if pool and pool.summary["rejected"]:
        warnings.append(
            f"{pool.summary['rejected']:,} bad pool rows were set aside in {pool.output / REJECTED}."
        )
    if pool and method.silver_rows(gold_units, 2**63) > rows and method.silver_size != "all":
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
    return Plan(pinned, gold, gold_units, pool, pool_units, rows, iterations, warnings)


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


def prepare_pool(recipe: Recipe) -> Stage:
    """The `prepare` stage. Its key comes from the files' names, sizes and times, so a resume reads none."""
    data, source = recipe.data, recipe.data.pool
    assert source is not None

    def work(folder: Path) -> dict[str, int]:
        corpus = formats.Corpus(source, folder / REJECTED, data.max_rejected)
        with progress.bar("Reading the pool", None, "rows") as update:
            count = write_pool(progress.counted(corpus, update), data.unit, data.seed, folder)
        if not count:
            raise DataError(
                f"{source}: the pool holds no text. Point data.pool at files with unlabelled text."
            )
        return {"rows": corpus.accepted, "rejected": corpus.rejected, "units": count}

    arguments = (
        source.model_dump(),
        listing_digest(layout.files(source)),
        data.unit,
        data.seed,
        data.max_rejected,
    )
    return Stage.at(Path(recipe.store), "prepare", 1, *arguments).ensure(work)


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
    files = [] if commit else sorted(filter(Path.is_file, Path(model.encoder).iterdir()))
    pinned = recipe.model_copy(update={"model": model.model_copy(update={"revision": commit})})
    return Iteration(pinned, settings, digest(model.encoder, commit, listing_digest(files)))
