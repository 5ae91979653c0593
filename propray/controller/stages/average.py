"""The work of a stage that averages several models into one."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.backends.base import Backend, Resources
from propray.models import folder as model_folder
from propray.models import ranking
from propray.models.base import Work
from propray.models.loading import open_ensemble
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks import TASKS
from propray.tasks.from_records import as_table


def write_average(
    members: Mapping[str, AnyPath],
    routing: Mapping[str, Any],
    recipe: Recipe,
    dev: list[Record],
    backend: Backend,
    folder: AnyPath,
) -> None:
    """Write a model that averages `members` to `folder`.

    `routing` holds the `weights` and the `trend`. Any setting that is still to be fitted is then fitted on
    dev.
    """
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
    if dev and ("fit" in ranking_keys.values() or TASKS[first["task"]].tunes_decoding(first["settings"])):
        description |= backend.call(
            functools.partial(_fit_on_dev, folder, recipe, dev), Resources.of(recipe.tag)
        )
        model_folder.describe(folder, description, members)


def sum_summaries(trainings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Combine the members' training summaries into one, with seconds summed over workers."""
    seconds = sum(summary["seconds"] * summary["workers"] for summary in trainings)
    totals = {
        key: sum(summary[key] for summary in trainings) for key in ("steps", "best_step", "planned_steps")
    }
    counts_by_source = {
        key: {name: sum(summary[key][name] for summary in trainings) for name in trainings[0][key]}
        for key in ("drawn", "examples")
    }
    drawn = counts_by_source["drawn"]["gold"] + counts_by_source["drawn"]["silver"]
    return {
        "precision": trainings[-1]["precision"],
        **totals,
        **counts_by_source,
        "seconds": seconds,
        "workers": 1,
        "examples_per_second": drawn / seconds if seconds else 0,
    }


def _fit_on_dev(folder: AnyPath, recipe: Recipe, dev: list[Record]) -> dict[str, Any]:
    """Return the parts of an ensemble's description that are fitted on dev: its settings and ranking."""
    tag, trusted = recipe.tag, recipe.method.trust_remote_code
    ensemble = open_ensemble(folder, Runtime(tag.precision, None, tag.token_budget, trusted=trusted))
    computed = ensemble.compute(ensemble.prepare(as_table(dev, ensemble.info.tag_columns)), Work())
    fitted = {"settings": ensemble.task.tuned_on(computed.scores).settings}
    if ranking_keys := ensemble.description["ranking"]:
        truth = np.array([fitted["settings"]["positive"] in record.classes for record in dev])
        scores, trend, languages = ensemble.ranking_inputs(computed)
        fitted["ranking"] = ranking.fitted(scores, trend, languages, truth, ranking_keys)
    return fitted
