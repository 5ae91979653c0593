"""The work of a stage that makes one model of several."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.backends.base import Backend, Resources
from propray.models import folder as model_folder
from propray.models import ranking
from propray.models.base import WorkCounts
from propray.models.loading import open_predictor
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks import TASKS


def write_average(
    members: Mapping[str, AnyPath],
    routing: Mapping[str, Any],
    recipe: Recipe,
    dev: list[Record],
    backend: Backend,
    folder: AnyPath,
) -> None:
    """`routing` holds the `weights` and the `trend`. Whatever is left to pick is then picked on dev."""
    first = model_folder.descriptions_in_order(next(iter(members.values())))[-1]
    ranking_keys = recipe.method.model_dump(include={"nudge", "multipliers"})
    description = {
        "kind": "ensemble",
        "task": first["task"],
        "settings": first["settings"],
        **routing,
        "ranking": ranking_keys if any(ranking_keys.values()) else None,
    }
    model_folder.describe(folder, description, members)
    if "fit" in ranking_keys.values() or TASKS[first["task"]].calibrates(first["settings"]):
        description |= backend.call(functools.partial(_picked, folder, recipe, dev), Resources.of(recipe.tag))
        model_folder.describe(folder, description, members)


def summed(trainings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The members' training summaries as one, with seconds summed over workers."""
    seconds = sum(own["seconds"] * own["workers"] for own in trainings)
    totals = {key: sum(own[key] for own in trainings) for key in ("steps", "best_step", "planned_steps")}
    parts = {
        key: {name: sum(own[key][name] for own in trainings) for name in trainings[0][key]}
        for key in ("drawn", "examples")
    }
    rate = (parts["drawn"]["gold"] + parts["drawn"]["silver"]) / seconds if seconds else 0
    return {**trainings[-1], **totals, **parts, "seconds": seconds, "workers": 1, "examples_per_second": rate}


def _picked(folder: AnyPath, recipe: Recipe, dev: list[Record]) -> dict[str, Any]:
    tag, trusted = recipe.tag, recipe.method.trust_remote_code
    ensemble: Any = open_predictor(folder, Runtime.of(tag.precision, None, tag.token_budget, trusted=trusted))
    computed = ensemble.compute(ensemble.prepare(dev), lambda: None, WorkCounts())
    picked = {"settings": ensemble.task.calibrated(ensemble.scores(computed)).settings}
    if ranking_keys := ensemble.description["ranking"]:
        truth = np.array([picked["settings"]["positive"] in record.classes for record in dev])
        scores, trend, languages = ensemble.unranked(computed)
        picked["ranking"] = ranking.fitted(scores, trend, languages, truth, ranking_keys)
    return picked
