"""A chain runs models one after another. This module imports no torch."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from propray.errors import ConfigError
from propray.formats.input_columns import InputColumns
from propray.models import folder as model_folder
from propray.models.base import Predictor, WorkCounts
from propray.paths import AnyPath
from propray.recipe.tasks import TASK_INFO, TaskInfo
from propray.records import RANKING_SCORE, Record

if TYPE_CHECKING:
    from propray.tasks.base import Scores


def write_chain(folder: AnyPath, models: Sequence[AnyPath]) -> None:
    """Write a model folder that holds copies of `models` and runs them in order."""
    tasks = [task for model in models for task in _tasks_in(model)]
    for position, task in enumerate(tasks):
        if not task.reads_spans and any(task.writes == earlier.writes for earlier in tasks[:position]):
            raise ConfigError(
                f"A model for {task.name} would replace what the one before it predicts. "
                "Put a tagger first and a classifier after it, or give one model."
            )
    last = model_folder.descriptions_in_order(models[-1])[-1]
    description = {"kind": "chain", "task": last["task"], "settings": last["settings"]}
    model_folder.assemble(folder, description, {str(number): model for number, model in enumerate(models, 1)})


def input_columns_of(folder: AnyPath) -> InputColumns:
    """Return the columns that the model in `folder` needs in its input, and those that it would overwrite."""
    tasks = _tasks_in(folder)
    span_tasks = [task for task in tasks if "spans" in task.writes]
    writes = {name for task in tasks for name in task.writes}
    if any(task.labels_texts for task in tasks):
        writes.add(RANKING_SCORE)
    return InputColumns(bool(span_tasks) and span_tasks[0].reads_spans, frozenset(writes))


def _tasks_in(folder: AnyPath) -> list[TaskInfo]:
    return [TASK_INFO[description["task"]] for description in model_folder.descriptions_in_order(folder)]


class Chain:
    """A predictor that passes each member the records that the one before it predicted."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self._members, self.task = members, members[-1].task

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        earlier = [column for member in self._members[:-1] for column in member.columns(False)]
        return [*earlier, *self._members[-1].columns(silver)]

    def prepare(self, records: list[Record]) -> Any:
        return self._members[0].prepare(records)

    def compute(self, ready: Any, heartbeat: Callable[[], None], work: WorkCounts) -> Any:
        for member, following in zip(self._members, self._members[1:], strict=False):
            ready = following.prepare(member.finish(member.compute(ready, heartbeat, work), False))
        return self._members[-1].compute(ready, heartbeat, work)

    def scores(self, computed: Any) -> "Scores":
        return self._members[-1].scores(computed)

    def finish(self, computed: Any, silver: bool) -> list[Record]:
        return self._members[-1].finish(computed, silver)
