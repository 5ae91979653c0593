"""What a method can ask for, and the key under which the store holds each answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from propray.controller.plan import Iteration, Plan, training_steps
from propray.controller.silver import Silver, silver_shards
from propray.controller.training import Lesson
from propray.inference.shards import Shard
from propray.paths import Place, place
from propray.store.files import digest
from propray.store.stages import Stage

# Keys that say where and how safely work runs, and not what comes of it.
PLACEMENT = {"workers", "cpus", "gpus", "checkpoint_every"}


@dataclass(frozen=True)
class Trained:
    lesson: Lesson
    stage: Stage

    @property
    def folder(self) -> Place:
        return self.stage.output / "model"


class StageKeys(ABC):
    """Names every stage of a plan. A subclass says what reaching one means: doing it, or counting it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._store = place(plan.recipe.store)

    def train(
        self, iteration: int, silver: Silver | None = None, warm_start: Trained | None = None
    ) -> Trained:
        name = f"student-{iteration}" if iteration else "teacher"
        return self._trained(Lesson(name, iteration, self.plan.iterations[iteration], silver), warm_start)

    def control(self, student: Trained, teacher: Trained, warm_start: Trained | None) -> Trained:
        """The student's training without its silver. It is the first `teacher` if nothing else differs."""
        steps, entry = self._steps(student), student.lesson.entry
        length = {"steps": steps, "epochs": None}
        first = teacher.lesson.entry.recipe.train
        if (steps, entry.recipe.train.batch_size) == (self._steps(teacher), first.batch_size):
            length = first.model_dump(include=set(length))
        recipe = entry.recipe.model_copy(update={"train": entry.recipe.train.model_copy(update=length)})
        iteration = student.lesson.iteration
        return self._trained(
            Lesson(f"control-{iteration}", iteration, replace(entry, recipe=recipe)), warm_start
        )

    def predict(self, teacher: Trained, iteration: int) -> Silver:
        """Shards are cached one by one, so a larger silver set reuses those of a smaller one."""
        tag = self.plan.recipe.tag
        stage = Stage.at(self._store, "predict", 3, teacher.stage.key, tag.precision, tag.token_budget)
        return self._reach_silver(stage, teacher, iteration)

    @abstractmethod
    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """The model's entry in `result.json`."""

    @abstractmethod
    def _reach_model(self, trained: Trained, warm_start: Trained | None) -> None: ...

    @abstractmethod
    def _reach_silver(self, stage: Stage, teacher: Trained, iteration: int) -> Silver: ...

    def _trained(self, lesson: Lesson, warm_start: Trained | None) -> Trained:
        entry, gold, silver = lesson.entry, self.plan.gold, lesson.silver
        stage = Stage.at(
            self._store,
            "train",
            2,
            (entry.recipe.task, entry.settings, entry.encoder_digest, entry.recipe.seed),
            entry.recipe.train.model_dump(exclude=PLACEMENT),
            (gold.train.digest, gold.dev.digest, warm_start and warm_start.stage.key),
            silver and (silver.key, self._mix(entry, lesson.iteration)),
        )
        if self._is_given(lesson):
            stage = Stage.at(self._store, "train", 1, "given", self.plan.teacher_digest)
        trained = Trained(lesson, stage)
        self._reach_model(trained, warm_start)
        return trained

    def _is_given(self, lesson: Lesson) -> bool:
        return lesson.iteration == 0 and self.plan.teacher_digest is not None

    def _mix(self, entry: Iteration, iteration: int) -> dict[str, Any]:
        method = entry.recipe.method
        return {
            "ratio": method.ratio_at(iteration),
            **method.model_dump(include={"labels", "min_confidence", "student_steps"}),
            "length": training_steps(entry.recipe, iteration, self.plan.gold_units, self.plan.silver_rows),
        }

    def _steps(self, trained: Trained) -> int:
        """What the training was given, or before it has run an estimate with one example per unit."""
        if trained.stage.done:
            return trained.stage.summary["planned_steps"]
        return trained.lesson.steps(self.plan.gold_units, self.plan.silver_rows)

    def _shards(self, stage: Stage, iteration: int) -> tuple[str, list[Shard]]:
        """The key of an iteration's silver, and its shards."""
        plan = self.plan
        assert plan.pool is not None
        first, last = (iteration - 1) * plan.silver_rows, iteration * plan.silver_rows
        shards = silver_shards(plan.pool, first, last, plan.recipe.tag.shard_rows, stage.folder)
        return digest(stage.key, plan.pool.digest(first, last)), shards
