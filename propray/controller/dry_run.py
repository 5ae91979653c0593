"""Walks a plan's method without doing anything, to find the work that the store lacks."""

from typing import Any

from propray import paths
from propray.controller.plan import Plan
from propray.controller.run import METHODS
from propray.controller.silver import Silver
from propray.controller.stage_keys import StageKeys, Trained
from propray.store.files import digest
from propray.store.stages import Stage


class Missing(StageKeys):
    """The keys of the trainings and tagging passes still to do. Plans that share work share its key."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.trainings: set[str] = set()
        self.passes: set[str] = set()
        METHODS[plan.recipe.method.name](self)

    def evaluate(self, trained: Trained) -> dict[str, Any]:
        return {}

    def _reach_model(self, trained: Trained, warm_start: Trained | None) -> None:
        if not trained.stage.done:
            self.trainings.add(trained.stage.key)

    def _reach_silver(self, stage: Stage, teacher: Trained, iteration: int) -> Silver:
        plan = self.plan
        if plan.pool:
            key, shards = self._shards(stage, iteration)
            tagged = {shard.output.name for shard in shards} <= paths.names(stage.folder)
        else:
            key, tagged = digest(stage.key, plan.recipe.data.model_dump(), iteration, plan.silver_rows), False
        if not tagged:
            self.passes.add(key)
        return Silver(key, [], {})
