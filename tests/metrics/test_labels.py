import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk

import propray
from propray import Record, metrics
from propray.analysis import intervals
from propray.metrics.labels import choose_positive_class

ROWS = st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2, max_size=30)


def binary(truth, scores):
    gold = [Record(str(n), f"t{n}", label=str(int(is_positive))) for n, is_positive in enumerate(truth)]
    found = [
        Record(str(n), f"t{n}", label=str(int(p >= 0.5)), probs={"0": 1 - p, "1": p})
        for n, p in enumerate(scores)
    ]
    return found, gold


def dense(documents):
    groups = sorted({group for counts in documents.values() for group in counts})
    return np.array(
        [[[counts.get(group, [0] * 4) for group in groups] for counts in documents.values()]], float
    )


@given(ROWS, st.randoms())
def test_binary_scores_are_scikit_learns_in_any_order(rows, random):
    truth, scores = np.array(rows).T / [[1], [5]]
    assume(0 < truth.sum() < len(truth))
    found, gold = binary(truth, scores)
    chosen = scores >= 0.5
    wanted = {
        "f1": sk.f1_score(truth, chosen),
        "macro-f1": sk.f1_score(truth, chosen, average="macro"),
        "accuracy": sk.accuracy_score(truth, chosen),
        "auc": sk.roc_auc_score(truth, scores),
    }
    for metric, score in wanted.items():
        shuffled = random.sample(found, len(found))
        assert propray.evaluate(shuffled, gold, metric=metric)["score"] == pytest.approx(score)
        counts = dense(metrics.by_document(found, gold, metric, "1"))
        assert intervals.score(counts.sum(1))[0] == pytest.approx(score, abs=1e-9)


@given(st.lists(st.tuples(*[st.sets(st.sampled_from("abc"))] * 2), max_size=20))
def test_multi_label_scores_are_scikit_learns(rows):
    rows = [(set("abc"), set("ab")), *rows]
    gold, found = (
        [Record(str(n), "", labels=sorted(row[side])) for n, row in enumerate(rows)] for side in (0, 1)
    )
    truth, chosen = ([[name in row[side] for name in "abc"] for row in rows] for side in (0, 1))
    scores = propray.evaluate(found, gold)
    assert [scores["f1"], scores["macro_f1"]] == pytest.approx(
        [sk.f1_score(truth, chosen, average=average) for average in ("micro", "macro")]
    )


def test_the_variance_of_a_difference_in_auc_is_the_bootstraps():
    rng = np.random.default_rng(0)
    truth = rng.random(400) < 0.3
    scores = 1 / (1 + np.exp(-(truth + rng.normal(size=400) + rng.normal(size=(2, 400)))))
    counts = [dense(metrics.by_document(*binary(truth, model_scores), "auc", "1")) for model_scores in scores]
    resampled = [
        metrics.labels.auc(scores[0, rows], truth[rows]) - metrics.labels.auc(scores[1, rows], truth[rows])
        for rows in rng.integers(0, 400, (1500, 400))
    ]
    assert intervals.spread(np.subtract(*map(intervals.contributions, counts))).total == pytest.approx(
        np.var(resampled), rel=0.15
    )


def test_the_positive_class_is_the_one_named_so_or_the_rarer():
    assert choose_positive_class({"non-propaganda": 1, "propaganda": 9}) == "propaganda"
    assert [choose_positive_class({"0": 1, "1": 9}), choose_positive_class({"ham": 9, "spam": 1})] == [
        "1",
        "spam",
    ]


def test_one_class_has_no_auc_and_the_message_says_so():
    with pytest.raises(propray.DataError, match="single class"):
        propray.evaluate(*binary([1, 1], [0.2, 0.7]), metric="auc")
