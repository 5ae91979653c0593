"""Everything that a worker needs in order to fit an n-gram model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from propray.paths import AnyPath
from propray.recipe.schema import Recipe
from propray.records import Record

_STORED_SETTINGS = ("labels", "unit", "metric", "independent", "positive", "shares", "operating_point")


@dataclass(frozen=True)
class NgramJob:
    recipe: Recipe
    iteration: int
    settings: dict[str, Any]
    gold: Sequence[Record]
    dev: Sequence[Record]
    """The records that pick a classifier's threshold, if there are any."""
    silver: Sequence[AnyPath]
    """The shards of silver that are a fair sample of the pool."""
    searched: Sequence[AnyPath]
    """The shards of silver whose rows a search chose."""
    teacher: AnyPath | None
    """The model that labelled the silver."""


def stored_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a task's settings that an n-gram model has a use for."""
    return {key: settings[key] for key in _STORED_SETTINGS if key in settings}
