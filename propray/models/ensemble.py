"""An ensemble averages its members' probabilities. This module imports no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models import ranking
from propray.models.base import Predictor, WorkCounts
from propray.recipe.values import language_of
from propray.records import RANKING_SCORE, Record

if TYPE_CHECKING:
    from propray.tasks.base import Scores


_Parts = tuple[list[Record], list[tuple[np.ndarray, Any]]]
"""Records, and for each member the positions of those that it takes and its own state of them."""


class Ensemble:
    """Averages its members' probabilities with weights by language. A member runs only where it counts."""

    def __init__(self, members: Sequence[Predictor], description: dict[str, Any]) -> None:
        self._members, self.description = members, description
        first = members[0].task
        self.task = type(first)(first.tokenizer, description["settings"])

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        ranked = [pa.field(RANKING_SCORE, pa.float64())] * bool(self.description.get("ranking"))
        return [*ranked, *(self.task.silver_columns if silver else ())]

    def prepare(self, records: list[Record]) -> _Parts:
        counts = (self._weights(records, "weights") != 0) | (self._weights(records, "trend") != 0)
        taken = [np.flatnonzero(column) for column in counts.T]
        both = zip(self._members, taken, strict=True)
        return records, [(own, member.prepare([records[index] for index in own])) for member, own in both]

    def compute(self, ready: _Parts, heartbeat: Callable[[], None], work: WorkCounts) -> _Parts:
        (records, parts), routes = ready, self.description["weights"]
        if len(routes) > 1:
            work.update(unrouted=sum(language_of(record.lang) not in routes for record in records))
        both = zip(self._members, parts, strict=True)
        return records, [(own, member.compute(state, heartbeat, work)) for member, (own, state) in both]

    def scores(self, computed: _Parts) -> "Scores":
        return self.task.scores_from(computed[0], self._summed(computed, "weights"))

    def finish(self, computed: _Parts, silver: bool) -> list[Record]:
        records = self.task.decode(self.scores(computed), silver=silver)
        if not self.description.get("ranking"):
            return records
        scores = ranking.ranked(*self.unranked(computed), **self.description["ranking"])
        both = zip(records, scores.tolist(), strict=True)
        return [replace(one, columns={**one.columns, RANKING_SCORE: score}) for one, score in both]

    def unranked(self, computed: _Parts) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Each text's probability of the positive class, its trend, and its language."""
        column = self.task.settings["labels"].index(self.task.settings["positive"])
        blend, trend = (
            np.array([own[0, column] for own in self._summed(computed, key)]) for key in ("weights", "trend")
        )
        return blend, trend, [language_of(record.lang) for record in computed[0]]

    def _weights(self, records: Sequence[Record], key: str) -> np.ndarray:
        """(records, members)"""
        routes = self.description.get(key) or {model_folder.ANY_LANGUAGE: [0] * len(self._members)}
        rows = [routes.get(language_of(record.lang), routes[model_folder.ANY_LANGUAGE]) for record in records]
        return np.array(rows, float).reshape(len(records), len(self._members))

    def _summed(self, computed: _Parts, key: str) -> list[np.ndarray]:
        records, parts = computed
        totals: list[Any] = [0] * len(records)
        for member, (own, state), weights in zip(
            self._members, parts, self._weights(records, key).T, strict=True
        ):
            for index, probabilities in zip(own, member.scores(state).probabilities, strict=True):
                totals[index] = totals[index] + weights[index] * probabilities
        return totals


def check_alike(members: Mapping[str, Mapping[str, Any]]) -> None:
    """For the `task` and `settings` of an ensemble's members."""

    def shape(own: Mapping[str, Any]) -> dict[str, Any]:
        settings = own["settings"]
        return {
            "task": own["task"],
            "labels": settings["labels"],
            "model.positive": settings.get("positive"),
            "model.overlaps=keep": settings.get("overlaps") == "keep",
        }

    (first, ours), *others = ((name, shape(own)) for name, own in members.items())
    for name, theirs in others:
        for key in (key for key in ours if ours[key] != theirs[key]):
            raise ConfigError(
                f"The members {first} and {name} differ in {key}: {ours[key]} and {theirs[key]}. "
                "An ensemble averages probabilities label by label, so make them agree."
            )
