"""A chain runs models one after another. This module imports no torch."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from propray.errors import ConfigError
from propray.formats.input_columns import InputColumns
from propray.models import folder as model_folder
from propray.models.base import Predictor, Work
from propray.paths import AnyPath
from propray.records import RANKING_SCORE, Record

if TYPE_CHECKING:
    from propray.tasks.base import Scores


_WRITES = {
    "tagging": ("spans",),
    "span_classification": ("spans",),
    "text_classification": ("label", "labels", "probs", RANKING_SCORE),
}


def write_chain(folder: AnyPath, models: Sequence[AnyPath]) -> None:
    tasks = [own["task"] for model in models for own in model_folder.singles_of(model)]
    for position, task in enumerate(tasks):
        if task != "span_classification" and any(_WRITES[task] == _WRITES[own] for own in tasks[:position]):
            raise ConfigError(
                f"A model for {task} would replace what the one before it predicts. "
                "Put a tagger first and a classifier after it, or give one model."
            )
    last = model_folder.singles_of(models[-1])[-1]
    description = {"kind": "chain", "task": last["task"], "settings": last["settings"]}
    model_folder.assemble(folder, description, {str(number): model for number, model in enumerate(models, 1)})


def input_columns_of(folder: AnyPath) -> InputColumns:
    tasks = [own["task"] for own in model_folder.singles_of(folder)]
    first = next((task for task in tasks if task != "text_classification"), None)
    return InputColumns(
        first == "span_classification", frozenset(name for own in tasks for name in _WRITES[own])
    )


class Chain:
    """Each model gets the records of the one before."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self._members, self.task = members, members[-1].task

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        earlier = [column for member in self._members[:-1] for column in member.columns(False)]
        return [*earlier, *self._members[-1].columns(silver)]

    def prepare(self, records: list[Record]) -> Any:
        return self._members[0].prepare(records)

    def compute(self, ready: Any, beat: Callable[[], None], work: Work) -> Any:
        for member, following in zip(self._members, self._members[1:], strict=False):
            ready = following.prepare(member.finish(member.compute(ready, beat, work), False))
        return self._members[-1].compute(ready, beat, work)

    def scores(self, computed: Any) -> "Scores":
        return self._members[-1].scores(computed)

    def finish(self, computed: Any, silver: bool) -> list[Record]:
        return self._members[-1].finish(computed, silver)
