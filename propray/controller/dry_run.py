"""Walks a plan's method without doing anything, to find the work that the store lacks."""

from collections.abc import Sequence
from typing import Any

from propray import paths
from propray.controller.methods import METHODS
from propray.controller.plan.plan import Plan
from propray.controller.stages.keys import StageKeys, Trained
from propray.controller.stages.ngrams import searched_shards
from propray.controller.stages.predict import Silver
from propray.controller.stages.train import TrainSpec
from propray.inference.blend import Blend
from propray.inference.shards import Shard
from propray.store.stages import Stage


class MissingStages(StageKeys):
    """The keys of the trainings and tagging passes that a plan still has to do.

    Plans that share work have the same key for it.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.specs: list[TrainSpec] = []
        """The spec of every model in the plan, whether or not it is already trained."""
        self.trainings: set[str] = set()
        self.passes: set[str] = set()
        METHODS[plan.recipe.method.name](self)

    def evaluate(self, trained: Trained) -> dict[str, Any]:
        return {
            "name": trained.spec.name,
            "role": trained.spec.role,
            "dev": {"metric": self.plan.iterations[0].settings["metric"], "score": 0},
            "training": {},
        }

    def _ensure_model(self, trained: Trained, warm_start: Trained | None) -> None:
        self.specs.append(trained.spec)
        if not trained.stage.done:
            self.trainings.add(trained.stage.key)

    def _ensure_average(
        self, trained: Trained, members: Sequence[Trained], routing: dict[str, Any], newest: Trained | None
    ) -> None:
        """Count nothing, because averaging models takes no training."""

    def _ensure_silver(
        self, key: str, stage: Stage, shards: list[Shard], model: Trained, iteration: int, blend: Blend | None
    ) -> Silver:
        if not shards or not {shard.output.name for shard in shards} <= paths.names(stage.folder):
            self.passes.add(key)
        return Silver(key, shards, {})

    def _ensure_search(self, search: Stage, stage: Stage, spec: TrainSpec, teacher: Trained) -> Silver:
        shards = searched_shards(search, stage.folder) if search.done else []
        return self._ensure_silver(stage.key, stage, shards, teacher, spec.iteration, None)
