"""Scores every ensemble of a study's variants, and measures what each variant adds to them."""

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
from propray.analysis.study import Cell, Member, Study, describe_setting, read_study
from propray.analysis.svg import COLOURS, GREY, Plot, as_image, new_figure, wrap_label
from propray.errors import DataError
from propray.paths import AnyPath
from propray.recipe.tasks import TASK_INFO

MAX_VARIANTS = 12
_BEST_SHOWN = 15


def analyze_ensembles(folder: AnyPath, page: AnyPath) -> dict[str, Any]:
    """Score every subset of the variants in `folder`, write the report to `page`, and return its figures."""
    study = read_study(folder)
    names, repeats = _variant_models(study)
    study.check_scored()

    from propray.analysis.subsets import RegressionSubsetScorer, SubsetScorer

    is_regression = study.metric in metrics.scores.METRICS
    metric, scorer = ("spearman", RegressionSubsetScorer) if is_regression else (study.metric, SubsetScorer)
    scorers = [scorer(models, study.split) for models in repeats]
    subsets = [subset for size in range(len(names)) for subset in combinations(range(len(names)), size + 1)]
    scored = [
        _summarize_scores([names[index] for index in subset], [one.score(subset) for one in scorers])
        for subset in subsets
    ]
    singles = scored[: len(names)]
    ensembles = sorted(scored[len(names) :], key=lambda ensemble: -ensemble["score"])
    result = {
        "metric": metric,
        "split": study.split,
        "repeats": len(repeats),
        "variants": [
            {"name": name, **single, **_correlation_with_score(name, ensembles)}
            for name, single in zip(names, singles, strict=True)
        ],
        "ensembles": ensembles,
        "output": str(page),
    }
    write_page(
        page,
        "ensembles",
        **result,
        study=study,
        title=metrics.title(metric),
        best=ensembles[:_BEST_SHOWN],
        boxes=len(names) > 2
        and _box_plot(names, ensembles, f"{study.split} {metrics.title(metric)}, points"),
    )
    return result


def _variant_models(study: Study) -> tuple[list[str], list[list[tuple[Cell, Member]]]]:
    """Return the variants' names, and their models for each seed and fold that all variants finished."""
    by_variant: dict[str, dict[Any, tuple[Cell, Member]]] = {}
    for cell in study.cells:
        for member in (member for member in cell.members if member.entry["name"] in cell.candidates):
            name = ", ".join(filter(None, [describe_setting(cell.setting), member.entry["variant"]]))
            by_variant.setdefault(name, {})[member.seed, member.fold] = cell, member
    if not 2 <= len(by_variant) <= MAX_VARIANTS:
        raise DataError(
            f"{study.name} has {len(by_variant)} variants, and ensembles take 2 to {MAX_VARIANTS}. "
            "Name a sweep over variants, or a run of the method `ensemble`."
        )
    if TASK_INFO[study.cells[0].members[0].details["task"]].finds_spans:
        raise DataError(
            "A tagger's stored spans cannot be averaged. Try its variants in the method `ensemble`."
        )
    if any(
        "nudge" in member.entry["operating_point"]
        for models in by_variant.values()
        for _, member in models.values()
    ):
        progress.warn("Probabilities are averaged without the nudge and the multipliers, so scores differ.")
    first, *others = by_variant.values()
    repeats = [
        [models[key] for models in by_variant.values()]
        for key in first
        if all(key in models for models in others)
    ]
    if not repeats:
        raise DataError(f"No seed and fold of {study.name} has finished for every variant. Run it again.")
    return list(by_variant), repeats


def _summarize_scores(members: list[str], scores: Sequence[float]) -> dict[str, Any]:
    return {
        "members": members,
        "score": fmean(scores),
        "deviation": stdev(scores) if len(scores) > 1 else None,
    }


def _correlation_with_score(name: str, ensembles: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """Return Spearman's `rho` and `p` between an ensemble's score and whether it includes the variant."""
    # Equal scores leave the correlation undefined, which scipy reports with a warning and NaN.
    with warnings.catch_warnings(action="ignore"):
        correlation = stats.spearmanr(
            [name in ensemble["members"] for ensemble in ensembles],
            [ensemble["score"] for ensemble in ensembles],
        )
    return {
        key: None if math.isnan(number) else float(number)
        for key, number in zip(("rho", "p"), correlation, strict=True)
    }


def _box_plot(names: Sequence[str], ensembles: Sequence[dict[str, Any]], y_label: str) -> Plot:
    sides = {"without": GREY, "with": COLOURS[0]}
    with new_figure() as figure:
        plot = figure.axes[0]
        for present, colour in enumerate(sides.values()):
            plot.boxplot(
                [
                    [
                        100 * ensemble["score"]
                        for ensemble in ensembles
                        if (name in ensemble["members"]) == present
                    ]
                    for name in names
                ],
                positions=np.arange(len(names)) + 0.36 * present - 0.18,
                widths=0.3,
                patch_artist=True,
                boxprops={"facecolor": colour, "alpha": 0.6},
                medianprops={"color": "black"},
                flierprops={"markersize": 3},
            )
        plot.set_xticks(
            range(len(names)), [wrap_label(name, max(6, 80 // len(names))) for name in names], size=9
        )
        plot.set(ylabel=y_label)
        patches = [Patch(color=colour, alpha=0.6) for colour in sides.values()]
        figure.legend(patches, list(sides), loc="outside right upper", frameon=False, fontsize=9)
        return Plot("Ensembles with and without each variant", as_image(figure))
