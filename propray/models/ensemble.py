"""An ensemble averages its members' probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from torch import Tensor

from propray.arrays import bounds_of, ranges
from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models import ranking
from propray.models.base import ModelInfo, Predictor, Work
from propray.nn.batch import upload
from propray.record_columns import languages_of, with_columns
from propray.records import RANKING_SCORE
from propray.tasks import TASKS
from propray.tasks.base import Scores
from propray.tasks.batching import on_device_or_host
from propray.tasks.classification.base import ItemScores


class _Routed(NamedTuple):
    rows: pa.Table
    parts: dict[int, tuple[np.ndarray, Any]]
    """For each member that runs, the indices of the rows that it gets, and those rows prepared."""


class Averaged(NamedTuple):
    scores: Scores
    trend: Tensor | None
    """The sum of the probabilities under the `trend` weights, if the ensemble ranks its rows."""


class Ensemble:
    """A predictor that averages its members' probabilities, with weights that depend on the language.

    A member runs only on the records for which it has a weight other than zero.
    """

    def __init__(self, members: Sequence[Predictor], description: dict[str, Any]) -> None:
        self._members, self.description = members, description
        self.info = ModelInfo.of(description).also_reading(members)
        self.task = TASKS[description["task"]](None, description["settings"])

    def prepare(self, rows: pa.Table) -> _Routed:
        is_needed = (self._weights(rows, "weights") != 0) | (self._weights(rows, "trend") != 0)
        routes = {number: np.flatnonzero(column) for number, column in enumerate(is_needed.T)}
        parts = {
            number: (indices, self._members[number].prepare(rows.take(indices)))
            for number, indices in routes.items()
            if len(indices) or not len(rows)
        }
        return _Routed(rows, parts)

    def compute(self, prepared: _Routed, work: Work) -> Averaged:
        return self._average(prepared, work, lambda scores: self.task.download(scores, silver=work.silver))

    def finish(self, computed: Averaged, work: Work) -> pa.Table:
        work.count_unfamiliar(getattr(computed.scores, "familiarity", None))
        columns = self.task.decode(computed.scores, silver=work.silver)
        if ranking_keys := self.description.get("ranking"):
            scores = ranking.ranked(*self.ranking_inputs(computed), **ranking_keys)
            columns[RANKING_SCORE] = pa.array(scores, pa.float64())
        return with_columns(computed.scores.rows, columns)

    def score(self, prepared: _Routed, work: Work) -> Scores:
        return self._average(prepared, work, lambda scores: scores.probabilities).scores

    def ranking_inputs(self, computed: Averaged) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Return each text's probability of the positive class, its trend, and its language."""
        (scores, trend), settings = computed, self.info.settings
        assert trend is not None
        column = settings["labels"].index(settings["positive"])
        languages, indices = languages_of(scores.rows)
        return (
            scores.probabilities[:, column].numpy(),
            trend[:, column].numpy(),
            [languages[i] for i in indices],
        )

    def _average(self, prepared: _Routed, work: Work, decode: Callable[[Scores], object]) -> Averaged:
        """Return the averaged scores once `decode` has run on them."""
        rows, routes = prepared.rows, self.description["weights"]
        weights = self._weights(rows, "weights")
        if len(routes) > 1:
            languages, indices = languages_of(rows)
            work.counts["unrouted"] += int(np.isin(languages, list(routes), invert=True)[indices].sum())
        scored = {
            number: (indices, self._members[number].score(part, work))
            for number, (indices, part) in prepared.parts.items()
        }

        def decoded(probabilities: Tensor) -> Scores:
            scores = self.task.scores_from(rows, probabilities)
            decode(scores)
            return scores

        scores = on_device_or_host(decoded, _weighted_sum(scored, weights))
        if isinstance(scores, ItemScores) and "confidence" in self.info.settings:
            scores = replace(scores, familiarity=_mean_familiarity(scored, weights))
        is_ranked = self.description.get("ranking")
        return Averaged(scores, _weighted_sum(scored, self._weights(rows, "trend")) if is_ranked else None)

    def _weights(self, rows: pa.Table, key: str) -> np.ndarray:
        """Return the weights that the description has under `key`, as (rows, members)."""
        routes = self.description.get(key) or {model_folder.ANY_LANGUAGE: [0] * len(self._members)}
        languages, indices = languages_of(rows)
        table = [routes.get(language, routes[model_folder.ANY_LANGUAGE]) for language in languages]
        return np.array(table, float).reshape(-1, len(self._members))[indices]


def _weighted_sum(scored: Mapping[int, tuple[np.ndarray, Scores]], weights: np.ndarray) -> Tensor:
    """Add up the probabilities that each member gave its rows, times the `weights` (rows, members)."""
    lengths = np.zeros(len(weights), np.int64)
    for indices, scores in scored.values():
        lengths[indices] = np.diff(scores.bounds)
    bounds, total = bounds_of(lengths), None
    for number, (indices, scores) in scored.items():
        probabilities = scores.probabilities
        if total is None:
            total = probabilities.new_zeros(int(bounds[-1]), probabilities.shape[1])
        items = upload(ranges(bounds[indices], bounds[indices + 1]).values, total.device)
        factors = upload(weights[indices, number].repeat(lengths[indices]), total.device)
        total.index_add_(0, items, factors[:, None].to(total.dtype) * probabilities.to(total.device))
    assert total is not None
    return total


def _mean_familiarity(scored: Mapping[int, tuple[np.ndarray, Any]], weights: np.ndarray) -> np.ndarray:
    """Average the members' familiarity with each row. A member that has none finds every row familiar."""
    total = np.zeros(len(weights))
    for number, (indices, scores) in scored.items():
        total[indices] += weights[indices, number] * (1 if scores.familiarity is None else scores.familiarity)
    return total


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
