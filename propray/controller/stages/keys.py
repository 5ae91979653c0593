"""The stages that a method can ask for, and the key under which the store holds each one's result."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from typing import Any, Self

from propray import metrics
from propray.controller.plan.iteration import Iteration, training_steps
from propray.controller.plan.plan import Plan
from propray.controller.stages.predict import Silver, chained_shards, silver_shards
from propray.controller.stages.train import TrainSpec
from propray.gold.subset import GoldSubset
from propray.inference.blend import Blend
from propray.inference.shards import Shard
from propray.paths import AnyPath, to_path
from propray.recipe.hashing import hashed_values
from propray.recipe.method import Round
from propray.records import GPU_SHARD_SCALE, SHARD_ROWS
from propray.results.result import has_collapsed
from propray.store.files import digest
from propray.store.stages import Stage

# These recipe keys say where work runs and how often it is checkpointed, and do not change its result.
PLACEMENT = {"workers", "cpus", "gpus", "checkpoint_every"}
_ALL_GOLD = GoldSubset()
_LARGE_SILVER_ROWS = 500_000

Weights = dict[str, list[float]]
"""A map from each language to one weight for each member of an average."""


@dataclass(frozen=True)
class Trained:
    """A model's spec, and the stage that holds the model once it is trained."""

    spec: TrainSpec
    stage: Stage

    @property
    def folder(self) -> AnyPath:
        return self.stage.output / "model"


class StageKeys(ABC):
    """The interface through which a method asks for stages, which computes the key of each.

    A subclass implements the `_ensure_*` methods, to either run each stage or count it.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.trained: dict[str, Trained] = {}
        self._store = to_path(plan.recipe.store)
        self._variant = ""

    def for_variant(self, name: str) -> Self:
        """Return the stages of an ensemble's variant. What they run or count is recorded here too."""
        variant_stages = copy.copy(self)
        variant_stages.plan, variant_stages._variant = self.plan.variants[name], name
        return variant_stages

    def kept_entry(self, entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Return the entry of the model that is the method's result."""
        if self.plan.recipe.method.keep == "last" or entries[-1]["role"] == "ensemble":
            return entries[-1]
        if not self.plan.gold.dev_picks:
            # Students of a student that collapsed inherit its silver's gaps.
            return list(takewhile(lambda entry: not has_collapsed(entry), entries))[-1]
        return max(entries, key=lambda entry: metrics.sign(entry["dev"]["metric"]) * entry["dev"]["score"])

    def train(
        self,
        iteration: int,
        silver: Silver | None = None,
        warm_start: Trained | None = None,
        subset: GoldSubset = _ALL_GOLD,
    ) -> Trained:
        """Train the teacher if `iteration` is 0, and otherwise that iteration's student."""
        role, planned = "student" if iteration else "teacher", self.plan.iterations[iteration]
        terms = self.plan.described_teacher.terms if self.plan.described_teacher else ()
        return self._train_from_spec(
            TrainSpec(role, iteration, planned, silver, subset, self._variant, terms), warm_start
        )

    def phase(self, number: int, part: int, subset: GoldSubset, warm_start: Trained | None) -> Trained:
        """Train one phase of staged fine-tuning for one part of the gold.

        Each part has its own seed, so parts differ even where the gold has no translations.
        """
        planned = self.plan.iterations[number]
        recipe = planned.recipe.model_copy(
            update={"seed": planned.recipe.seed * planned.recipe.method.parts + part}
        )
        name = "-".join([f"part-{part + 1}-phase-{number + 1}", *subset.languages])
        return self._train_from_spec(
            TrainSpec("member", 0, replace(planned, recipe=recipe), None, subset, name), warm_start
        )

    def control(self, student: Trained, teacher: Trained, warm_start: Trained | None) -> Trained:
        """Repeat the student's training without its silver.

        If nothing else differs from the first `teacher`, the control shares that teacher's stage.
        """
        steps, planned = self._planned_steps(student), student.spec.planned
        length = {"steps": steps, "epochs": None}
        teacher_train = teacher.spec.planned.recipe.train
        same_steps = steps == self._planned_steps(teacher)
        if same_steps and planned.recipe.train.batch_size == teacher_train.batch_size:
            length = teacher_train.model_dump(include=set(length))
        spec = replace(
            student.spec, role="control", planned=_with_training_length(planned, length), silver=None
        )
        return self._train_from_spec(spec, warm_start)

    def second_stage(self, student: Trained, teacher: Trained, subset: GoldSubset) -> Trained:
        """Train a control that continues from the teacher for as many steps as the student took."""
        planned = _with_training_length(
            teacher.spec.planned, {"steps": self._planned_steps(student), "epochs": None}
        )
        start = None if self._is_external_teacher(teacher.spec) else teacher
        return self._train_from_spec(
            TrainSpec("control", student.spec.iteration, planned, None, subset), start
        )

    def average(
        self,
        members: Sequence[Trained],
        weights: Weights,
        trend: Weights | None = None,
        newest: Trained | None = None,
    ) -> Trained:
        """Make a model that averages `members`.

        If a `newest` student is passed, the average stands in for it in results.
        """
        recipe = self.plan.recipe
        routing = {"weights": weights, "trend": trend if recipe.method.nudge else None}
        stage = Stage.at(
            self._store,
            "train",
            1,
            ("average", [(member.spec.name, member.stage.key) for member in members], routing),
            (recipe.method.nudge, recipe.method.multipliers, self._picking_digest),
            (recipe.tag.precision, recipe.tag.token_budget),
        )
        own_spec = TrainSpec("ensemble", 0, members[0].spec.planned)
        spec = replace(newest.spec, subset=_ALL_GOLD) if newest else own_spec
        trained = self.trained[spec.name] = Trained(spec, stage)
        self._ensure_average(trained, members, routing, newest)
        return trained

    def predict(self, teacher: Trained, iteration: int) -> Silver:
        """Tag the iteration's pool rows with `teacher`.

        Shards are cached one by one, so a larger silver set reuses those of a smaller one.
        """
        plan, tagger = self.plan, self._tagger_stage
        stage = self._predict_stage(teacher.stage.key, tagger and tagger.key)
        first, last = (iteration - 1) * plan.silver_rows, iteration * plan.silver_rows
        if not plan.pool:
            key = digest(stage.key, hashed_values(plan.recipe.data), iteration, plan.silver_rows)
            return self._ensure_silver(key, stage, [], teacher, iteration, None)
        shards = silver_shards(plan.pool, first, last, self._shard_rows(), stage.folder)
        key = digest(stage.key, plan.pool.digest(first, last))
        return self._ensure_silver(key, stage, shards, teacher, iteration, None)

    def search(self, silver: Silver, teacher: Trained, iteration: int) -> Silver:
        """Add the pool units that an n-gram model, fitted to the silver so far, finds worth tagging."""
        plan = self.plan
        if plan.silver_rows * plan.recipe.method.fresh_passes >= plan.pool_units:
            return silver
        spec = TrainSpec("student", iteration, plan.iterations[iteration], silver, variant=self._variant)
        pool = plan.pool and plan.pool.digest(0, len(plan.pool))
        search = Stage.at(self._store, "select", 2, "search", self._train_stage(spec, None).key, pool)
        return self._ensure_search(search, self._predict_stage(teacher.stage.key, search.key), spec, teacher)

    def mined(self) -> Trained:
        """Train the model of `from_examples`, which as a run's first model has the role of a teacher."""
        plan, planned = self.plan, self.plan.iterations[0]
        sample = plan.pool.digest(0, plan.silver_rows) if plan.pool else None
        inputs = planned.settings, planned.inputs_digest, plan.gold.train.digest, sample
        stage = Stage.at(self._store, "train", 3, "mined", inputs, plan.recipe.tag.precision)
        spec = TrainSpec("teacher", 0, planned)
        trained = self.trained[spec.name] = Trained(spec, stage)
        self._ensure_model(trained, None)
        return trained

    def blend(self, silver: Silver, student: Trained, current_round: Round) -> Silver:
        """Return silver for the same rows, with the student's predictions averaged in."""
        stage = self._predict_stage(
            student.stage.key, silver.key, current_round.weight, current_round.languages
        )
        shards = chained_shards(silver.shards, stage.folder)
        blend = Blend(current_round.weight, current_round.languages)
        return self._ensure_silver(stage.key, stage, shards, student, student.spec.iteration + 1, blend)

    @abstractmethod
    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """Score a model, and return its entry in `result.json`."""

    @abstractmethod
    def _ensure_model(self, trained: Trained, warm_start: Trained | None) -> None: ...

    @abstractmethod
    def _ensure_average(
        self, trained: Trained, members: Sequence[Trained], routing: dict[str, Any], newest: Trained | None
    ) -> None: ...

    @abstractmethod
    def _ensure_silver(
        self, key: str, stage: Stage, shards: list[Shard], model: Trained, iteration: int, blend: Blend | None
    ) -> Silver: ...

    @abstractmethod
    def _ensure_search(self, search: Stage, stage: Stage, spec: TrainSpec, teacher: Trained) -> Silver: ...

    @property
    def _tagger_stage(self) -> Stage | None:
        """The stage that holds a copy of `model.tagger` for every worker to read, if there is a tagger."""
        version = self.plan.tagger_digest
        return Stage.at(self._store, "train", 1, "tagger", version) if version else None

    @property
    def _picking_digest(self) -> str | None:
        """The digest of the dev split, if that picks checkpoints and thresholds."""
        gold = self.plan.gold
        return gold.dev.digest if gold.dev and gold.dev_picks else None

    def _shard_rows(self) -> int:
        recipe = self.plan.recipe
        if recipe.tag.shard_rows != "auto":
            return recipe.tag.shard_rows
        is_many_short_units = recipe.data.unit == "sentence" and self.plan.silver_rows >= _LARGE_SILVER_ROWS
        return SHARD_ROWS * (GPU_SHARD_SCALE if is_many_short_units and self._tags_on_gpus() else 1)

    def _tags_on_gpus(self) -> bool:
        return False

    def _predict_stage(self, *arguments: Any) -> Stage:
        tag = self.plan.recipe.tag
        return Stage.at(self._store, "predict", 4, *arguments, tag.precision, tag.token_budget)

    def _train_from_spec(self, spec: TrainSpec, warm_start: Trained | None) -> Trained:
        stage, recipe = self._train_stage(spec, warm_start), spec.planned.recipe
        if self._is_external_teacher(spec):
            stage = Stage.at(self._store, "train", 3, "given", self.plan.teacher_digest)
        elif recipe.uses_ngrams:
            stage = Stage.at(self._store, "train", 4, "ngrams", stage.key, recipe.method.cascade.model_dump())
        trained = self.trained[spec.name] = Trained(spec, stage)
        self._ensure_model(trained, warm_start)
        return trained

    def _train_stage(self, spec: TrainSpec, warm_start: Trained | None) -> Stage:
        planned, gold, silver = spec.planned, self.plan.gold, spec.silver
        training_splits = filter(None, (gold.train, gold.in_language))
        gold_digests = [*(split.digest for split in training_splits), self._picking_digest]
        relabelling = spec.relabelling(warm_start is not None)
        # Parts and samples are chosen by id, so their key must also cover the ids and the data seed.
        selects_by_id = spec.subset.part is not None or spec.subset.sample
        ids = selects_by_id and (gold.train.documents_digest, planned.recipe.data.seed)
        return Stage.at(
            self._store,
            "train",
            4,
            (planned.recipe.task, planned.settings, planned.inputs_digest, planned.recipe.seed),
            hashed_values(planned.recipe.train, {**dict.fromkeys(PLACEMENT, True), "augment": {"synonyms"}}),
            (gold_digests, asdict(spec.subset), ids),
            warm_start and warm_start.stage.key,
            silver and (silver.key, self._mix_settings(planned, spec.iteration)),
            *([asdict(relabelling)] if relabelling else []),
            *(["overlay"] if spec.overlay else []),
        )

    def _is_external_teacher(self, spec: TrainSpec) -> bool:
        return spec.role == "teacher" and self.plan.teacher_digest is not None

    def _mix_settings(self, planned: Iteration, iteration: int) -> dict[str, Any]:
        """Return the settings that decide how a student's training mixes gold and silver."""
        method = planned.recipe.method
        return {
            "ratio": method.ratio_at(iteration),
            **method.model_dump(include={"labels", "min_confidence", "student_steps", "upsample"}),
            "length": training_steps(planned.recipe, iteration, self.plan.gold_units, self.plan.silver_rows),
        }

    def _planned_steps(self, trained: Trained) -> int:
        """Return a training's planned steps, or before it has run an estimate with one example per unit."""
        if trained.stage.done:
            return trained.stage.summary["planned_steps"]
        return trained.spec.steps(self.plan.gold_units, self.plan.silver_rows)


def _with_training_length(planned: Iteration, length: dict[str, Any]) -> Iteration:
    """Return the iteration with its `train.steps` and `train.epochs` taken from `length`."""
    train = planned.recipe.train.model_copy(update=length)
    return replace(planned, recipe=planned.recipe.model_copy(update={"train": train}))
