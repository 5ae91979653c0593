"""Every ensemble of a study's variants, and what each variant adds to them."""

import math
import warnings
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from scipy import stats

from propray import metrics, progress
from propray.analysis.pages import write_page
from propray.analysis.study import Cell, Member, Study, described, read_study
from propray.analysis.svg import COLOURS, GREY, Plot, as_image, drawing, fitted
from propray.errors import DataError
from propray.paths import AnyPath
from propray.recipe.tasks import TASK_INFO

MOST_VARIANTS = 12
_BEST_SHOWN = 15


def analyze_ensembles(folder: AnyPath, page: AnyPath) -> dict[str, Any]:
    study = read_study(folder)
    names, repeats = _variants(study)

    from propray.analysis.subsets import Subsets

    scorers = [Subsets(models, study.split) for models in repeats]
    subsets = [own for size in range(len(names)) for own in combinations(range(len(names)), size + 1)]
    scored = [_scored([names[n] for n in own], [one.score(own) for one in scorers]) for own in subsets]
    singles, ensembles = scored[: len(names)], sorted(scored[len(names) :], key=lambda own: -own["score"])
    result = {
        "metric": study.metric,
        "split": study.split,
        "repeats": len(repeats),
        "variants": [
            {"name": name, **own, **_effect(name, ensembles)}
            for name, own in zip(names, singles, strict=True)
        ],
        "ensembles": ensembles,
        "output": str(page),
    }
    write_page(
        page,
        "ensembles",
        **result,
        study=study,
        title=metrics.title(study.metric),
        best=ensembles[:_BEST_SHOWN],
        boxes=len(names) > 2
        and _boxes(names, ensembles, f"{study.split} {metrics.title(study.metric)}, points"),
    )
    return result


def _variants(study: Study) -> tuple[list[str], list[list[tuple[Cell, Member]]]]:
    """Their names, and their models for each seed and fold that all have finished."""
    found: dict[str, dict[Any, tuple[Cell, Member]]] = {}
    for cell in study.cells:
        for member in (member for member in cell.members if member.entry["name"] in cell.candidates):
            name = ", ".join(filter(None, [described(cell.setting), member.entry["variant"]]))
            found.setdefault(name, {})[member.seed, member.fold] = cell, member
    if not 2 <= len(found) <= MOST_VARIANTS:
        raise DataError(
            f"{study.name} has {len(found)} variants, and ensembles take 2 to {MOST_VARIANTS}. "
            "Name a sweep over variants, or a run of the method `ensemble`."
        )
    if TASK_INFO[study.cells[0].members[0].details["task"]].finds_spans:
        raise DataError(
            "A tagger's stored spans cannot be averaged. Try its variants in the method `ensemble`."
        )
    if any(
        "nudge" in member.entry["operating_point"] for own in found.values() for _, member in own.values()
    ):
        progress.warn("Probabilities are averaged without the nudge and the multipliers, so scores differ.")
    first, *others = found.values()
    repeats = [[own[key] for own in found.values()] for key in first if all(key in own for own in others)]
    if not repeats:
        raise DataError(f"No seed and fold of {study.name} has finished for every variant. Run it again.")
    return list(found), repeats


def _scored(members: list[str], scores: Sequence[float]) -> dict[str, Any]:
    return {"members": members, "score": fmean(scores), "deviation": stdev(scores) if scores[1:] else None}


def _effect(name: str, ensembles: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    # Equal scores leave the correlation undefined, which scipy says with a warning and NaN.
    with warnings.catch_warnings(action="ignore"):
        both = stats.spearmanr(
            [name in own["members"] for own in ensembles], [own["score"] for own in ensembles]
        )
    return {key: None if math.isnan(n) else float(n) for key, n in zip(("rho", "p"), both, strict=True)}


def _boxes(names: Sequence[str], ensembles: Sequence[dict[str, Any]], axis: str) -> Plot:
    sides = {"without": GREY, "with": COLOURS[0]}
    with drawing() as figure:
        plot = figure.axes[0]
        for present, colour in enumerate(sides.values()):
            plot.boxplot(
                [
                    [100 * own["score"] for own in ensembles if (n in own["members"]) == present]
                    for n in names
                ],
                positions=np.arange(len(names)) + 0.36 * present - 0.18,
                widths=0.3,
                patch_artist=True,
                boxprops={"facecolor": colour, "alpha": 0.6},
                medianprops={"color": "black"},
                flierprops={"markersize": 3},
            )
        plot.set_xticks(range(len(names)), [fitted(name, max(6, 80 // len(names))) for name in names], size=9)
        plot.set(ylabel=axis)
        patches = [Patch(color=colour, alpha=0.6) for colour in sides.values()]
        figure.legend(patches, list(sides), loc="outside right upper", frameon=False, fontsize=9)
        return Plot("Ensembles with and without each variant", as_image(figure))
