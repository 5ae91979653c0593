from collections import Counter

import numpy as np
import pytest
from scipy import stats

from propray.analysis import intervals, significance
from propray.analysis.study import Cell, Study, arms_of
from propray.analysis.verdict import gains_of, verdict_of
from propray.metrics.spans import Counts
from tests.analysis import made_up


def verdict(gains, seeds, rng=None, **noise):
    study = made_up.study(rng or np.random.default_rng(0), gains, seeds, **noise)
    return verdict_of(study, gains_of(study))


def answers(gains, seeds):
    rng = np.random.default_rng(0)
    counts = Counter(verdict(gains, seeds, rng).answer for _ in range(200))
    print(f"True gains {gains}, {seeds} seeds: {dict(counts)}")
    return counts


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_of_200_sweeps_without_a_gain_at_most_16_claim_anything(seeds):
    assert answers([0, 0, 0], seeds)["cannot tell"] >= 184


@pytest.mark.parametrize("gains", [[0.03, 0.03, 0.03], [0, 0.03, 0]])
def test_of_200_sweeps_with_a_gain_of_three_points_at_least_170_find_it(gains):
    assert answers(gains, 5)["helps"] >= 170


def test_the_verdict_names_the_setting_to_use():
    helps, hurts = verdict([0, 0.1, 0], 5), verdict([-0.1, -0.1], 5, control=0.03)
    assert helps.answer == "helps" and helps.sentence.endswith("Use cell=1, student 1.")
    assert helps.gain.low < 0.1 < helps.gain.high
    assert hurts.answer == "hurts" and hurts.sentence.endswith("Use gold alone (control 1).")


def test_a_gain_that_longer_training_explains_is_not_claimed():
    found = verdict([0.1], 5, control=0.1)
    assert (found.answer, found.gain.against.role) == ("cannot tell", "control")


def test_two_seeds_make_no_claim_however_large_the_gain():
    found = verdict([0.3], 2)
    assert (found.answer, found.gain.low) == ("cannot tell", None) and "two seeds" in found.sentence


def test_more_seeds_cannot_make_up_for_few_documents():
    found = verdict([0], 30, seed_sd=0.001, paired_sd=0.03)
    assert found.gain.margin > 0.04 and "more test documents" in found.sentence


def test_with_one_source_of_noise_the_interval_is_students_t():
    rng = np.random.default_rng(0)
    for shape in ((6, 1), (1, 40)):
        gains = rng.normal(0, 0.02, shape)
        ours, theirs = (
            np.stack([f, f * 0 + 1] * 2, 2)[:, :, None]
            for f in (np.full((6, 40), 0.5) + g for g in (gains, 0))
        )
        terms = intervals.contributions(ours) - intervals.contributions(theirs)
        expected = stats.ttest_1samp(gains.ravel(), 0).confidence_interval()
        assert 2 * intervals.spread(terms).margin(1) == pytest.approx(expected.high - expected.low)
        assert intervals.p_value(terms) == pytest.approx(stats.ttest_1samp(gains.ravel(), 0).pvalue)


def test_the_variance_from_documents_of_unequal_size_is_the_bootstraps():
    rng = np.random.default_rng(0)
    wanted = rng.integers(0, 60, 75)
    ours, theirs = (
        np.stack([rng.binomial(found, 0.4), found, rng.binomial(wanted, 0.5), wanted], 1).astype(float)
        for found in rng.poisson(wanted + 2, (2, 75))
    )
    resampled = [
        Counts(*ours[rows].sum(0)).score.f1 - Counts(*theirs[rows].sum(0)).score.f1
        for rows in rng.integers(0, 75, (4000, 75))
    ]
    terms = intervals.contributions(ours[None, :, None]) - intervals.contributions(theirs[None, :, None])
    found = intervals.spread(terms.repeat(3, 0))
    assert intervals.spread(terms).total == pytest.approx(found.total)
    assert found.total == pytest.approx(np.var(resampled), rel=0.1)


def test_significance_gives_scipys_figures_and_counts_a_shared_teacher_once(monkeypatch):
    study = made_up.study(np.random.default_rng(0), [0, 0.01, 0.02], 4)
    monkeypatch.setattr(significance, "read_study", lambda _: study)
    tests = {(test["factor"], test["among"]): test for test in significance.significance_of(None)["tests"]}
    scores = [arm.scores("test") for arm in study.arms if arm.role == "student"]
    rho, p = stats.spearmanr(np.repeat([0, 1, 2], 4), np.ravel(scores))
    names = ("spearman_rho", "spearman_p", "kruskal_p", "bartlett_p")
    found = tests["cell", "students"] | tests["cell", "students"]["paper"]
    assert [found[name] for name in names] == pytest.approx(
        [rho, p, stats.kruskal(*scores).pvalue, stats.bartlett(*scores).pvalue]
    )
    assert tests["silver", "teachers and students"]["models"] == 16 and ("cell", "teachers") not in tests


def share_of_sweeps_with_a_claim(monkeypatch, gains, seeds, sweeps):
    """The share in which any p-value is below 0.05: of those reported, and of the paper's."""
    rng, lowest = np.random.default_rng(0), []
    monkeypatch.setattr(significance, "read_study", lambda _: made_up.study(rng, gains, seeds))
    for _ in range(sweeps):
        tests = significance.significance_of(None)["tests"]
        sides = tests, [test["paper"] for test in tests]
        lowest.append([min(test[name] for test in side for name in tests[0]["paper"]) for side in sides])
    return (np.array(lowest) < 0.05).mean(0)


def test_significance_seldom_claims_what_is_only_the_luck_of_the_documents(monkeypatch):
    reported, paper = share_of_sweeps_with_a_claim(monkeypatch, [0, 0, 0], 5, 60)
    assert reported <= 0.05 and paper > 0.4
    assert share_of_sweeps_with_a_claim(monkeypatch, [0, 0.03, 0.06], 5, 10)[0] == 1


def test_failed_cells_and_cells_without_silver_do_not_skew_the_tests(monkeypatch):
    cells = made_up.study(np.random.default_rng(0), [0, 0, 0], 5).cells
    poor = [made_up.member("teacher poor", seed, [0.1], [0.1 + seed / 100]) for seed in range(5)]
    cells = cells[1:-1] + [Cell("poor", {"cell": "poor"}, [member], False) for member in poor]
    monkeypatch.setattr(significance, "read_study", lambda _: Study("", cells, {}, arms_of(cells)))
    tests = {(test["factor"], test["among"]): test for test in significance.significance_of(None)["tests"]}
    assert tests["silver", "teachers and students"]["models"] == 5 + 13 and ("cell", "teachers") not in tests


def test_a_teacher_with_a_cell_of_its_own_keeps_that_cells_name():
    cells = made_up.study(np.random.default_rng(0), [0], 3).cells
    cells += [Cell("", {"cell": "gold"}, cell.members[:1], False) for cell in cells]
    assert [arm.label for arm in arms_of(cells) if arm.role == "teacher"] == ["cell=gold, teacher"]
