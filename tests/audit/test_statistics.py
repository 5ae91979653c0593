import tracemalloc

import numpy as np
import pytest
from scipy import stats

from propray.audit.cuts import rows_to_settle, widest_cut
from propray.audit.design import DROPPED, FOR_A_CLASS, KEPT, Scored, design_for, draw
from propray.audit.intervals import Answers, Strata

ROWS = 20_000
SCORES = np.random.default_rng(0).random(ROWS).astype(np.float32).astype(float)
IS_KEPT = SCORES > 0.9


def corpus(batch=ROWS):
    return lambda: (Scored(SCORES[at : at + batch], IS_KEPT[at : at + batch]) for at in range(0, ROWS, batch))


DESIGN = design_for(corpus())


def audit(truth, seed, rows=300):
    drawn = draw(corpus(), DESIGN, rows, FOR_A_CLASS, seed)
    return Answers(DESIGN, DESIGN.count(drawn), DESIGN.count([row for row in drawn if truth[row.position]]))


def true_with(probability):
    return np.random.default_rng(1).random(ROWS) < probability


def test_the_strata_are_those_that_stored_sheets_were_drawn_from():
    assert DESIGN.by_stratum(DESIGN.sizes).tolist() == [490, 490, 497, 483, 981, 3062, 11532, 2465]


def test_the_audited_cut_is_among_the_candidates():
    assert any(((edge <= SCORES) == IS_KEPT).all() for edge in DESIGN.edges)


def test_a_draw_does_not_depend_on_the_batches_and_a_later_one_takes_other_rows():
    first = draw(corpus(), DESIGN, 300, FOR_A_CLASS, 5)
    assert first == draw(corpus(777), design_for(corpus(777)), 300, FOR_A_CLASS, 5)
    assert {row.side for row in first} == {KEPT, DROPPED}
    assert all(IS_KEPT[row.position] == row.side for row in first)
    later = draw(corpus(), DESIGN, 200, FOR_A_CLASS, 5, first)
    assert len({row.position for row in first + later}) == 500


def test_memory_does_not_grow_with_the_corpus():
    def peak(batches):
        def long_corpus():
            return (Scored(SCORES, IS_KEPT) for _ in range(batches))

        tracemalloc.start()
        draw(long_corpus, design_for(long_corpus), 300, FOR_A_CLASS, 0)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(200) < 1.5 * peak(50)


@pytest.mark.parametrize("yes", [0, 1, 30, 59, 60])
def test_one_large_stratum_has_clopper_and_pearsons_interval(yes):
    strata = Strata(np.array([1e9]), np.array([60]), np.array([yes]), 1e9 * yes / 60)
    assert strata.share()[1:] == pytest.approx(stats.binomtest(yes, 60).proportion_ci(), abs=1e-5)


def test_a_census_gives_the_truth_exactly():
    truth = true_with(SCORES**4)
    answers = audit(truth, 0, ROWS)
    assert answers.within(DESIGN.side(KEPT)).share() == pytest.approx([truth[IS_KEPT].mean()] * 3)
    assert answers.recall(DESIGN.side(KEPT)) == pytest.approx([IS_KEPT[truth].mean()] * 3)


def test_intervals_hold_the_truth_when_half_of_a_class_hides_among_the_lowest_scores():
    truth, kept = true_with(np.where(IS_KEPT, 0.2, 0.02)), DESIGN.side(KEPT)
    values, held = (truth[IS_KEPT].mean(), IS_KEPT[truth].mean(), truth.mean()), []
    for seed in range(100):
        answers = audit(truth, seed)
        intervals = answers.within(kept).share(), answers.recall(kept), answers.within().share()
        held.append([one.low <= value <= one.high for one, value in zip(intervals, values, strict=True)])
    assert np.mean(held, 0).min() >= 0.93


def test_a_cut_meets_its_precision_and_keeps_most_of_what_the_best_one_does():
    truth = true_with(SCORES**4)
    cuts = [DESIGN.edges[widest_cut(audit(truth, seed), 0.7)] for seed in range(20)]
    assert sum(truth[cut <= SCORES].mean() < 0.7 for cut in cuts) <= 1
    assert np.mean([(cut <= SCORES).mean() for cut in cuts]) > 0.6 * 0.18


def test_the_search_seldom_finds_a_cut_where_all_just_miss():
    truth = np.argsort(np.argsort(-SCORES)) % 5 > 0
    assert sum(widest_cut(audit(truth, seed), 0.801) is not None for seed in range(100)) <= 7


def test_without_a_cut_it_says_how_many_answers_would_settle_the_search():
    perfect = np.ones(ROWS, bool)
    few = audit(perfect, 0, 40)
    assert widest_cut(few, 0.95) is None
    more, expects_cut = rows_to_settle(few, 0.95)
    assert expects_cut and 40 < more < 100 and widest_cut(audit(perfect, 0, 40 + more + 10), 0.95) is not None
    assert rows_to_settle(audit(true_with(0.3), 0), 0.95) == (0, False)
