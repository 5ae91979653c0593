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
"""The records, and for each member the indices of those routed to it and its intermediate result."""


class Ensemble:
    """A predictor that averages its members' probabilities, with weights that depend on the language.

    A member runs only on the records for which it has a weight other than zero.
    """

    def __init__(self, members: Sequence[Predictor], description: dict[str, Any]) -> None:
        self._members, self.description = members, description
        first = members[0].task
        self.task = type(first)(first.tokenizer, description["settings"])

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        ranking_columns = [pa.field(RANKING_SCORE, pa.float64())] if self.description.get("ranking") else []
        return [*ranking_columns, *(self.task.silver_columns if silver else ())]

    def prepare(self, records: list[Record]) -> _Parts:
        is_needed = (self._weights(records, "weights") != 0) | (self._weights(records, "trend") != 0)
        member_indices = [np.flatnonzero(column) for column in is_needed.T]
        routed = zip(self._members, member_indices, strict=True)
        return records, [
            (indices, member.prepare([records[index] for index in indices])) for member, indices in routed
        ]

    def compute(self, ready: _Parts, heartbeat: Callable[[], None], work: WorkCounts) -> _Parts:
        (records, parts), routes = ready, self.description["weights"]
        if len(routes) > 1:
            work.update(unrouted=sum(language_of(record.lang) not in routes for record in records))
        routed = zip(self._members, parts, strict=True)
        return records, [
            (indices, member.compute(state, heartbeat, work)) for member, (indices, state) in routed
        ]

    def scores(self, computed: _Parts) -> "Scores":
        return self.task.scores_from(computed[0], self._weighted_sums(computed, "weights"))

    def finish(self, computed: _Parts, silver: bool) -> list[Record]:
        records = self.task.decode(self.scores(computed), silver=silver)
        if not self.description.get("ranking"):
            return records
        scores = ranking.ranked(*self.ranking_inputs(computed), **self.description["ranking"])
        scored = zip(records, scores.tolist(), strict=True)
        return [replace(record, columns={**record.columns, RANKING_SCORE: score}) for record, score in scored]

    def ranking_inputs(self, computed: _Parts) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Return each text's probability of the positive class, its trend, and its language."""
        column = self.task.settings["labels"].index(self.task.settings["positive"])
        blend, trend = (
            np.array([table[0, column] for table in self._weighted_sums(computed, key)])
            for key in ("weights", "trend")
        )
        return blend, trend, [language_of(record.lang) for record in computed[0]]

    def _weights(self, records: Sequence[Record], key: str) -> np.ndarray:
        """Return the weights that the description has under `key`, as (records, members)."""
        routes = self.description.get(key) or {model_folder.ANY_LANGUAGE: [0] * len(self._members)}
        rows = [routes.get(language_of(record.lang), routes[model_folder.ANY_LANGUAGE]) for record in records]
        return np.array(rows, float).reshape(len(records), len(self._members))

    def _weighted_sums(self, computed: _Parts, key: str) -> list[np.ndarray]:
        """Return, for each record, the sum of the members' probabilities times their weights under `key`."""
        records, parts = computed
        totals: list[Any] = [0] * len(records)
        for member, (indices, state), weights in zip(
            self._members, parts, self._weights(records, key).T, strict=True
        ):
            for index, probabilities in zip(indices, member.scores(state).probabilities, strict=True):
                totals[index] = totals[index] + weights[index] * probabilities
        return totals


def check_members_compatible(members: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise a `ConfigError` unless the members' `task` and `settings` let an ensemble average them."""

    def must_match(description: Mapping[str, Any]) -> dict[str, Any]:
        settings = description["settings"]
        return {
            "task": description["task"],
            "labels": settings["labels"],
            "model.positive": settings.get("positive"),
            "model.overlaps=keep": settings.get("overlaps") == "keep",
        }

    (first, expected), *others = ((name, must_match(description)) for name, description in members.items())
    for name, actual in others:
        if differing := [key for key in expected if expected[key] != actual[key]]:
            key = differing[0]
            raise ConfigError(
                f"The members {first} and {name} differ in {key}: {expected[key]} and {actual[key]}. "
                "An ensemble averages probabilities label by label, so make them agree."
            )
