"""Scores every ensemble of a study's variants, and measures what each variant adds to them."""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from scipy import stats

from propray import metrics, progress
from propray.analysis.intervals import MIN_DOCUMENTS, holm, number_or_none, p_value, pseudovalues
from propray.analysis.pages import write_page
from propray.analysis.study import Cell, Member, Repeat, Study, complete_grid, describe_setting, read_study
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
    subsets = [subset for size in range(len(names)) for subset in combinations(range(len(names)), size + 1)]
    tables = {
        repeat: np.array(list(map(scorer(models, study.split).scores, subsets)))
        for repeat, models in repeats.items()
    }
    scored = [
        _summarize_scores(
            [names[index] for index in subset], [float(table[row, 0]) for table in tables.values()]
        )
        for row, subset in enumerate(subsets)
    ]
    singles, ensembles = scored[: len(names)], scored[len(names) :]
    effects = _effects(names, ensembles, {repeat: table[len(names) :] for repeat, table in tables.items()})
    ensembles.sort(key=lambda ensemble: -ensemble["score"])
    result = {
        "metric": metric,
        "split": study.split,
        "repeats": len(repeats),
        "variants": [
            {"name": name, **single, **effect}
            for name, single, effect in zip(names, singles, effects, strict=True)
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


def _variant_models(study: Study) -> tuple[list[str], dict[Repeat, list[tuple[Cell, Member]]]]:
    """Return the variants' names, and their models for each seed and fold that all variants finished."""
    by_variant: dict[str, dict[Repeat, tuple[Cell, Member]]] = {}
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
    repeats = {
        key: [models[key] for models in by_variant.values()]
        for key in first
        if all(key in models for models in others)
    }
    if not repeats:
        raise DataError(f"No seed and fold of {study.name} has finished for every variant. Run it again.")
    return list(by_variant), repeats


def _summarize_scores(members: list[str], scores: Sequence[float]) -> dict[str, Any]:
    return {
        "members": members,
        "score": fmean(scores),
        "deviation": stdev(scores) if len(scores) > 1 else None,
    }


def _effects(
    names: Sequence[str], ensembles: Sequence[dict[str, Any]], tables: Mapping[Repeat, np.ndarray]
) -> list[dict[str, float | None]]:
    """Return Spearman's `rho` between an ensemble's score and whether it includes each variant, and its `p`.

    A table has the ensembles' scores in its first column, and those without each block of documents in the
    others. Spearman's own p takes ensembles that share members and rows for independent samples. So the gain
    of those with the variant over those without it must also pass a test over the blocks and the seeds.
    """
    seeds, folds = complete_grid(tables)
    terms = [[pseudovalues(*np.hsplit(tables[seed, fold], [1])) for fold in folds] for seed in seeds]
    blocks = np.array([np.hstack(row) for row in terms]) if folds else np.zeros(0)
    correlations, paired = [], []
    # Equal scores leave the correlation undefined, which scipy reports with a warning and NaN.
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            has = np.array([name in ensemble["members"] for ensemble in ensembles])
            correlations.append(stats.spearmanr(has, [ensemble["score"] for ensemble in ensembles]))
            has_enough = blocks.shape[-1] >= MIN_DOCUMENTS
            paired.append(
                p_value(blocks[:, has].mean(1) - blocks[:, ~has].mean(1)) if has_enough else math.nan
            )
    return [
        {"rho": number_or_none(rho), "p": number_or_none(np.maximum(p, corrected))}
        for (rho, p), corrected in zip(correlations, holm(paired), strict=True)
    ]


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
