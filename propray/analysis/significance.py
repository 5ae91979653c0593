"""Runs the rank and variance tests of the ApplicaAI paper on everything that a sweep varied."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from scipy import stats

from propray.analysis.study import Arm, Study, read_study
from propray.analysis.verdict import MIN_SEEDS
from propray.paths import AnyPath

_NOTE = (
    "Scores are on {split}. Spearman's rho is positive where they rise along the order shown, "
    "Kruskal-Wallis compares their ranks, and Bartlett their variances. These tests take models as "
    "independent, and allow neither for the sampling of documents nor for the number of tests. "
    "The report's intervals do."
)


def significance_of(folder: AnyPath) -> dict[str, Any]:
    """Return the `tests` of silver, iteration and each swept key, and a `note` on how to read them."""
    study = read_study(folder)
    study.check_scored()
    arms = [arm for arm in study.arms if len(arm.members) >= MIN_SEEDS]
    roles = {role: [arm for arm in arms if arm.role == role] for role in ("teacher", "control", "student")}
    students = roles["student"]
    # Only the students' own teachers and controls, since others may differ in more than the silver.
    rivals = [rival for arm in students for rival in arm.rivals]
    tests = []
    for role in ("teacher", "control"):
        sides = {"without": [arm for arm in rivals if arm.role == role], "with": students}
        tests.append(_test_factor(study, "silver", f"{role}s and students", sides, True))
    tests.append(_test_factor(study, "iteration", "students", _group_by_iteration(study, students), True))
    for key, values in study.factors.items():
        for role in ("teacher", "student"):
            groups = {
                value: [arm for arm in roles[role] if arm.setting.get(key) == value] for value in values
            }
            tests.append(_test_factor(study, key, f"{role}s", *_order_groups(key, groups)))

    completed = [test for test in tests if test]
    note = _NOTE.format(split=study.split) if completed else "There is nothing to test."
    if len(arms) < len(study.arms):
        note += (
            f" Models with fewer than {MIN_SEEDS} seeds are left out, since so few cannot show how scores "
            "vary. Sweep with --grid seed=0,1,2."
        )
    return {"tests": completed, "note": note}


def _group_by_iteration(study: Study, students: Sequence[Arm]) -> dict[str, list[Arm]]:
    """Group the students by iteration.

    Only cells that reach the last iteration count, so that each group holds the same settings.
    """
    last = max((arm.iteration for arm in students), default=0)
    full_cells = [
        cell for cell in study.cells if any(member.entry["iteration"] == last for member in cell.members)
    ]
    models = {member.entry["model"] for cell in full_cells for member in cell.members}
    comparable = [arm for arm in students if arm.members[0].entry["model"] in models]
    return {
        str(number): [arm for arm in comparable if arm.iteration == number] for number in range(1, last + 1)
    }


def _order_groups(key: str, groups: Mapping[str, list[Arm]]) -> tuple[dict[str, list[Arm]], bool]:
    """Return the non-empty groups, sorted if possible, and whether their values have an order.

    Any two values count as ordered.
    """
    groups = {value: arms for value, arms in groups.items() if arms}

    def sort_key(value: str) -> float:
        arm = groups[value][0]
        if key == "method.ratio":
            return arm.silver_share
        if key == "method.silver_size" and arm.iteration:
            return arm.members[0].entry["silver"]["rows"]
        return float(value)

    try:
        return {value: groups[value] for value in sorted(groups, key=sort_key)}, True
    except ValueError:
        return groups, len(groups) == 2


def _test_factor(
    study: Study, factor: str, among: str, groups: Mapping[str, Sequence[Arm]], ordered: bool
) -> dict[str, Any] | None:
    """Run Spearman's, Kruskal-Wallis and Bartlett's tests on the scores of the groups.

    Return None if fewer than two groups have models, or if groups share a model. Spearman's test is run only
    on groups that are `ordered`.
    """
    # Where a cell failed, the other seeds' teachers are in two arms.
    models = {
        value: {
            member.entry["model"]: member.entry[study.split]["score"]
            for arm in arms
            for member in arm.members
        }
        for value, arms in groups.items()
        if arms
    }
    if len(models) < 2 or len(set().union(*models.values())) < sum(map(len, models.values())):
        return None
    scores = {value: list(by_model.values()) for value, by_model in models.items()}
    ranks, pooled = zip(
        *((rank, score) for rank, group in enumerate(scores.values()) for score in group), strict=True
    )
    figures = dict.fromkeys(("spearman_rho", "spearman_p", "kruskal_p", "bartlett_p"), math.nan)
    # Equal scores leave a test undefined, which scipy reports with a warning and NaN.
    with warnings.catch_warnings(action="ignore"):
        if len(set(pooled)) > 1:
            figures["kruskal_p"] = stats.kruskal(*scores.values()).pvalue
            figures["bartlett_p"] = stats.bartlett(*scores.values()).pvalue
            if ordered:
                figures["spearman_rho"], figures["spearman_p"] = stats.spearmanr(ranks, pooled)
    return {
        "factor": factor,
        "values": list(scores),
        "among": among,
        "models": len(pooled),
        **{name: None if math.isnan(value) else float(value) for name, value in figures.items()},
    }
