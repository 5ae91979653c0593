"""A chain runs models one after another. This module imports no torch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from propray.errors import ConfigError
from propray.formats.input_columns import InputColumns
from propray.models import folder as model_folder
from propray.models import side_by_side
from propray.models.base import Predictor, Work
from propray.paths import AnyPath
from propray.recipe.tasks import TASK_INFO, TaskInfo
from propray.records import ANSWERED_BY, CONFIDENCE, RANKING_SCORE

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
    if model_folder.read_description(folder)["kind"] == side_by_side.KIND:
        members = model_folder.members_of(folder)
        columns = (
            f"{name}_{column}"
            for name, member in members.items()
            for column in side_by_side.predicted_columns(member)
        )
        reads_spans = any(input_columns_of(member).reads_spans for member in members.values())
        return InputColumns(reads_spans, frozenset(columns))
    tasks = _tasks_in(folder)
    span_tasks = [task for task in tasks if "spans" in task.writes]
    writes = {name for task in tasks for name in task.writes}
    if any(task.labels_texts for task in tasks):
        writes |= {CONFIDENCE, RANKING_SCORE}
    writes |= {ANSWERED_BY}.intersection(side_by_side.predicted_columns(folder))
    return InputColumns(bool(span_tasks) and span_tasks[0].reads_spans, frozenset(writes))


def _tasks_in(folder: AnyPath) -> list[TaskInfo]:
    return [TASK_INFO[description["task"]] for description in model_folder.descriptions_in_order(folder)]


class Chain:
    """A predictor that passes each member the records that the one before it predicted."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self._members, self._last = members, members[-1]
        score_columns = [name for member in members for name in member.info.score_columns]
        self.info = self._last.info.also_reading(members)._replace(score_columns=score_columns)

    def prepare(self, rows: pa.Table) -> Any:
        return self._members[0].prepare(rows)

    def compute(self, prepared: Any, work: Work) -> Any:
        return self._last.compute(self._prepared_for_last(prepared, work), work)

    def finish(self, computed: Any, work: Work) -> pa.Table:
        return self._last.finish(computed, work)

    def score(self, prepared: Any, work: Work) -> "Scores":
        return self._last.score(self._prepared_for_last(prepared, work), work)

    def _prepared_for_last(self, prepared: Any, work: Work) -> Any:
        work = replace(work, silver=False)
        for member, following in pairwise(self._members):
            prepared = following.prepare(member.finish(member.compute(prepared, work), work))
        return prepared
