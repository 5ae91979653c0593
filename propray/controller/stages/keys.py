"""What a method can ask for, and the key under which the store holds each answer."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from propray.controller.plan.iteration import Iteration, training_steps
from propray.controller.plan.plan import Plan
from propray.controller.stages.predict import Silver, following, silver_shards
from propray.controller.stages.train import TrainSpec
from propray.gold.subset import GoldSubset
from propray.inference.worker import Blend, Shard
from propray.paths import AnyPath, to_path
from propray.recipe.hashing import hashed_values
from propray.recipe.method import Round
from propray.store.files import digest
from propray.store.stages import Stage

# Keys that say where and how safely work runs, and not what comes of it.
PLACEMENT = {"workers", "cpus", "gpus", "checkpoint_every"}
_ALL = GoldSubset()

Weights = dict[str, list[float]]
"""By language, a weight for each member."""


@dataclass(frozen=True)
class Trained:
    spec: TrainSpec
    stage: Stage

    @property
    def folder(self) -> AnyPath:
        return self.stage.output / "model"


class StageKeys(ABC):
    """Names every stage of a plan. A subclass says what reaching one means: doing it, or counting it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.trained: dict[str, Trained] = {}
        self._store = to_path(plan.recipe.store)
        self._variant = ""

    def of_variant(self, name: str) -> Self:
        """The stages of an ensemble's member. What they reach counts here too."""
        own = copy.copy(self)
        own.plan, own._variant = self.plan.variants[name], name
        return own

    def kept(self, entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The entry of the method's result."""
        if self.plan.recipe.method.keep == "last" or entries[-1]["role"] == "ensemble":
            return entries[-1]
        return max(entries, key=lambda entry: entry["dev"]["score"])

    def train(
        self,
        iteration: int,
        silver: Silver | None = None,
        warm_start: Trained | None = None,
        subset: GoldSubset = _ALL,
    ) -> Trained:
        role, planned = "student" if iteration else "teacher", self.plan.iterations[iteration]
        return self._trained(TrainSpec(role, iteration, planned, silver, subset, self._variant), warm_start)

    def phase(self, number: int, part: int, subset: GoldSubset, warm_start: Trained | None) -> Trained:
        """Each part has its own seed, so parts differ even where the gold has no translations."""
        planned = self.plan.iterations[number]
        recipe = planned.recipe.model_copy(
            update={"seed": planned.recipe.seed * planned.recipe.method.parts + part}
        )
        name = "-".join([f"part-{part + 1}-phase-{number + 1}", *subset.languages])
        return self._trained(
            TrainSpec("member", 0, replace(planned, recipe=recipe), None, subset, name), warm_start
        )

    def control(self, student: Trained, teacher: Trained, warm_start: Trained | None) -> Trained:
        """The student's training without its silver. It is the first `teacher` if nothing else differs."""
        steps, planned = self._steps(student), student.spec.planned
        length = {"steps": steps, "epochs": None}
        first = teacher.spec.planned.recipe.train
        if (steps, planned.recipe.train.batch_size) == (self._steps(teacher), first.batch_size):
            length = first.model_dump(include=set(length))
        spec = replace(student.spec, role="control", planned=_lasting(planned, length), silver=None)
        return self._trained(spec, warm_start)

    def second_stage(self, student: Trained, teacher: Trained, subset: GoldSubset) -> Trained:
        """A control that goes on from the teacher for as many steps as the student took."""
        planned = _lasting(teacher.spec.planned, {"steps": self._steps(student), "epochs": None})
        start = None if self._is_external_teacher(teacher.spec) else teacher
        return self._trained(TrainSpec("control", student.spec.iteration, planned, None, subset), start)

    def average(
        self,
        members: Sequence[Trained],
        weights: Weights,
        trend: Weights | None = None,
        newest: Trained | None = None,
    ) -> Trained:
        """With a `newest` student, the average stands in for it in results."""
        recipe = self.plan.recipe
        routing = {"weights": weights, "trend": trend if recipe.method.nudge else None}
        stage = Stage.at(
            self._store,
            "train",
            1,
            ("average", [(member.spec.name, member.stage.key) for member in members], routing),
            (recipe.method.nudge, recipe.method.multipliers, self.plan.gold.dev.digest),
            (recipe.tag.precision, recipe.tag.token_budget),
        )
        spec = (
            replace(newest.spec, subset=_ALL) if newest else TrainSpec("ensemble", 0, members[0].spec.planned)
        )
        trained = self.trained[spec.name] = Trained(spec, stage)
        self._reach_average(trained, members, routing, newest)
        return trained

    def predict(self, teacher: Trained, iteration: int) -> Silver:
        """Shards are cached one by one, so a larger silver set reuses those of a smaller one."""
        plan, tagger = self.plan, self._tagger_stage
        stage = self._predict_stage(teacher.stage.key, tagger and tagger.key)
        first, last = (iteration - 1) * plan.silver_rows, iteration * plan.silver_rows
        if not plan.pool:
            key = digest(stage.key, hashed_values(plan.recipe.data), iteration, plan.silver_rows)
            return self._reach_silver(key, stage, [], teacher, iteration, None)
        shards = silver_shards(plan.pool, first, last, plan.recipe.tag.shard_rows, stage.folder)
        key = digest(stage.key, plan.pool.digest(first, last))
        return self._reach_silver(key, stage, shards, teacher, iteration, None)

    def blend(self, silver: Silver, student: Trained, own: Round) -> Silver:
        """The same rows, with the student's predictions averaged in."""
        stage = self._predict_stage(student.stage.key, silver.key, own.weight, own.languages)
        shards, blend = following(silver.shards, stage.folder), Blend(own.weight, own.languages)
        return self._reach_silver(stage.key, stage, shards, student, student.spec.iteration + 1, blend)

    @abstractmethod
    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """The model's entry in `result.json`."""

    @abstractmethod
    def _reach_model(self, trained: Trained, warm_start: Trained | None) -> None: ...

    @abstractmethod
    def _reach_average(
        self, trained: Trained, members: Sequence[Trained], routing: dict[str, Any], newest: Trained | None
    ) -> None: ...

    @abstractmethod
    def _reach_silver(
        self, key: str, stage: Stage, shards: list[Shard], model: Trained, iteration: int, blend: Blend | None
    ) -> Silver: ...

    @property
    def _tagger_stage(self) -> Stage | None:
        """Holds a copy of `model.tagger` that every worker can read."""
        version = self.plan.tagger_digest
        return Stage.at(self._store, "train", 1, "tagger", version) if version else None

    def _predict_stage(self, *arguments: Any) -> Stage:
        tag = self.plan.recipe.tag
        return Stage.at(self._store, "predict", 4, *arguments, tag.precision, tag.token_budget)

    def _trained(self, spec: TrainSpec, warm_start: Trained | None) -> Trained:
        planned, gold, silver = spec.planned, self.plan.gold, spec.silver
        learned = [split.digest for role, split in gold.splits.items() if role != "test"]
        # Parts and samples go by ids.
        by_id = spec.subset.part is not None or spec.subset.sample
        stage = Stage.at(
            self._store,
            "train",
            3,
            (planned.recipe.task, planned.settings, planned.inputs_digest, planned.recipe.seed),
            hashed_values(planned.recipe.train, {**dict.fromkeys(PLACEMENT, True), "augment": {"synonyms"}}),
            (learned, asdict(spec.subset), by_id and (gold.train.documents_digest, planned.recipe.data.seed)),
            warm_start and warm_start.stage.key,
            silver and (silver.key, self._mix(planned, spec.iteration)),
        )
        if self._is_external_teacher(spec):
            stage = Stage.at(self._store, "train", 2, "given", self.plan.teacher_digest)
        trained = self.trained[spec.name] = Trained(spec, stage)
        self._reach_model(trained, warm_start)
        return trained

    def _is_external_teacher(self, spec: TrainSpec) -> bool:
        return spec.role == "teacher" and self.plan.teacher_digest is not None

    def _mix(self, planned: Iteration, iteration: int) -> dict[str, Any]:
        method = planned.recipe.method
        return {
            "ratio": method.ratio_at(iteration),
            **method.model_dump(include={"labels", "min_confidence", "student_steps", "upsample"}),
            "length": training_steps(planned.recipe, iteration, self.plan.gold_units, self.plan.silver_rows),
        }

    def _steps(self, trained: Trained) -> int:
        """What the training was given, or before it has run an estimate with one example per unit."""
        if trained.stage.done:
            return trained.stage.summary["planned_steps"]
        return trained.spec.steps(self.plan.gold_units, self.plan.silver_rows)


def _lasting(planned: Iteration, length: dict[str, Any]) -> Iteration:
    train = planned.recipe.train.model_copy(update=length)
    return replace(planned, recipe=planned.recipe.model_copy(update={"train": train}))
