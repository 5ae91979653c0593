import numpy as np
import pytest
from scipy import stats

import propray
from propray import Record, metrics
from propray.analysis import intervals
from propray.errors import ConfigError, DataError


def scored(values):
    return [
        Record(str(row), f"text {row}", columns={"score": float(value)}) for row, value in enumerate(values)
    ]


def sample(slope, rows=300):
    rng = np.random.default_rng(0)
    gold = rng.integers(0, 4, rows) * rng.integers(0, 2, rows)
    return (slope * gold + rng.normal(size=rows)).round(1), gold


def test_spearman_and_mae_equal_those_of_scipy_and_numpy_despite_ties():
    predicted, gold = sample(1)
    figures = propray.evaluate(scored(predicted), scored(gold))
    assert figures["metric"] == "spearman"
    assert figures["score"] == pytest.approx(stats.spearmanr(predicted, gold).statistic)
    by_error = propray.evaluate(scored(predicted)[::-1], scored(gold), metric="mae")
    assert by_error["score"] == pytest.approx(np.abs(predicted - gold).mean())


@pytest.mark.parametrize("slope", [1, -0.5])
def test_the_rows_terms_give_spearman_and_its_jackknife_variance(slope):
    predicted, gold = sample(slope)
    by_document = metrics.by_document(scored(predicted), scored(gold), "spearman")
    counts = np.array([[[row[""]] for row in by_document.values()]])
    assert intervals.score(counts.sum(1))[0] == pytest.approx(stats.spearmanr(predicted, gold).statistic)
    left_out = [
        stats.spearmanr(np.delete(predicted, row), np.delete(gold, row)).statistic for row in range(300)
    ]
    variance = intervals.spread(intervals.contributions(counts)).documents
    assert variance == pytest.approx(299 * np.var(left_out), rel=0.05)


def test_constant_scores_have_no_ranks():
    assert propray.evaluate(scored([1, 1, 1]), scored([1, 2, 3]))["score"] == 0
    assert propray.evaluate(scored([1, 2, 3]), scored([2, 2, 2]), metric="mae")["score"] == pytest.approx(
        2 / 3
    )
    with pytest.raises(DataError, match="--metric mae"):
        propray.evaluate(scored([1, 2, 3]), scored([2, 2, 2]))
    with pytest.raises(ConfigError, match="--positive"):
        propray.evaluate(scored([1, 2]), scored([1, 2]), positive="1")


def test_the_default_metric_is_spearman_only_for_a_regression_models_output(tmp_path):
    gold, predicted = tmp_path / "gold.csv", tmp_path / "predicted.csv"
    gold.write_text("text,label\na,1\nb,2\nc,3\n")
    predicted.write_text("text,label,score\na,1,0.9\nb,2,0.5\nc,3,0.1\n")
    assert propray.evaluate(predicted, gold)["score"] == pytest.approx(-1)
    # This is how transformers' pipeline writes a classifier's answers.
    predicted.write_text("text,label,score\na,1,0.9\nb,2,0.5\nc,2,0.1\n")
    assert propray.evaluate(predicted, gold)["metric"] == "f1"
