"""Runs the rank and variance tests of the ApplicaAI paper on everything that a sweep varied.

Those tests take the models for independent samples. But the models share their seeds and their test
documents, so a setting that only suits these documents wins under every seed, and passes them. Each test is
therefore repeated with the variance of seeds and documents, as the verdict has it, and corrected for the
number of tests by Holm's rule. The p-value that is reported is the larger of the two.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from propray.analysis.intervals import MIN_DOCUMENTS, MIN_SEEDS, contributions, holm, number_or_none, p_value
from propray.analysis.study import Arm, Study, paired_counts, read_study
from propray.paths import AnyPath

_P_VALUES = ("spearman_p", "kruskal_p", "bartlett_p")
_NOTE = (
    "Scores are on {split}. Spearman's rho is positive where they rise along the order shown, "
    "Kruskal-Wallis compares their ranks, and Bartlett their variances. Each p allows for the seeds, the "
    "sampling of documents and the number of tests. There is none unless the models share {seeds} seeds and "
    "{documents} or more documents."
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
    corrected = iter(holm([test[name] for test in completed for name in _P_VALUES]))
    for test in completed:
        for name in _P_VALUES:
            test[name] = number_or_none(np.maximum(next(corrected), test["paper"][name] or 0))
    note = _NOTE.format(split=study.split, seeds=MIN_SEEDS, documents=MIN_DOCUMENTS)
    note = note if completed else "There is nothing to test."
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
    """Return the `paper`'s tests on the scores of the groups, and their paired p-values before correction.

    Return None if fewer than two groups have models, or if groups share a model. Spearman's test is run only
    on groups that are `ordered`.
    """
    groups = {value: arms for value, arms in groups.items() if arms}
    # Where a cell failed, the other seeds' teachers are in two arms.
    models = {
        value: {
            member.entry["model"]: member.entry[study.split]["score"]
            for arm in arms
            for member in arm.members
        }
        for value, arms in groups.items()
    }
    if len(models) < 2 or len(set().union(*models.values())) < sum(map(len, models.values())):
        return None
    scores = {value: list(by_model.values()) for value, by_model in models.items()}
    ranks, pooled = zip(
        *((rank, score) for rank, group in enumerate(scores.values()) for score in group), strict=True
    )
    paper = dict.fromkeys(("spearman_rho", *_P_VALUES), math.nan)
    # Equal scores leave a test undefined, which scipy reports with a warning and NaN.
    with warnings.catch_warnings(action="ignore"):
        if len(set(pooled)) > 1:
            paper["kruskal_p"] = stats.kruskal(*scores.values()).pvalue
            paper["bartlett_p"] = stats.bartlett(*scores.values()).pvalue
            if ordered:
                paper["spearman_rho"], paper["spearman_p"] = stats.spearmanr(ranks, pooled)
        paired = _paired_p_values(list(groups.values()), study.split)
    return {
        "factor": factor,
        "values": list(scores),
        "among": among,
        "models": len(pooled),
        "spearman_rho": number_or_none(paper["spearman_rho"]),
        **{name: math.nan if math.isnan(paper[name]) else paired.get(name, math.nan) for name in _P_VALUES},
        "paper": {name: number_or_none(paper[name]) for name in _P_VALUES},
    }


def _paired_p_values(groups: Sequence[Sequence[Arm]], split: str) -> dict[str, float]:
    """Test for a trend, for a difference between any two groups, and for unequal variances over seeds."""
    arms = list(dict.fromkeys(arm for group in groups for arm in group))
    terms = dict(zip(arms, map(contributions, paired_counts(arms, split)), strict=False))
    seeds, documents = terms[arms[0]].shape if terms else (0, 0)
    if seeds < MIN_SEEDS or documents < MIN_DOCUMENTS:
        return {}
    by_group = [np.array([terms[arm] for arm in group]) for group in groups]
    means = np.array([group.mean(0) for group in by_group])
    differences = [p_value(one - other) for one, other in combinations(means, 2)]
    # A group's arms share their seeds, so however many they are, they give one sample with a score per seed.
    samples = [np.sqrt(group.mean(2).var(1).mean()) * np.arange(seeds) for group in by_group]
    return {
        "spearman_p": p_value(np.tensordot(np.linspace(-1, 1, len(means)), means, 1)),
        "kruskal_p": min(1, len(differences) * min(differences)),
        "bartlett_p": stats.bartlett(*samples).pvalue,
    }
