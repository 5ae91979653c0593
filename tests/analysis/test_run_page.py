import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import precision_score, recall_score

from propray import Record, Span, metrics
from propray.analysis.intervals import score_interval
from propray.analysis.shown_samples import shown_samples
from propray.analysis.tradeoff import ranking_of
from propray.recipe.tasks import TAGGING, TEXT_CLASSIFICATION


def classified(rng, rows):
    scores = rng.random(rows).astype(np.float32).tolist()
    gold = [
        Record(str(n), f"t{n}", label="spam" if rng.random() < p else "ham") for n, p in enumerate(scores)
    ]
    predicted = [
        Record(one.id, one.text, label="spam" if p >= 0.5 else "ham", probs={"ham": 1 - p, "spam": p})
        for one, p in zip(gold, scores, strict=True)
    ]
    return predicted, gold


def counts_of(predicted, gold, metric):
    documents = metrics.by_document(predicted, gold, metric, "spam").values()
    return np.array([[one[""]] for one in documents], float)


def test_a_threshold_to_copy_gives_the_figures_beside_it():
    predicted, gold = classified(np.random.default_rng(0), 500)
    entry = {"test": metrics.score(predicted, gold, "f1", "spam"), "operating_point": {"threshold": 0.5}}
    ranking = ranking_of(predicted, gold, TEXT_CLASSIFICATION, entry, "test")
    points, truth = ranking.thresholds(), [one.label == "spam" for one in gold]
    assert ranking.name == "probs.spam" and len(points) == 5 and 0.5 in [one.threshold for one in points]
    for point in points:
        kept = [one.probs["spam"] >= point.threshold for one in predicted]
        assert point.precision == pytest.approx(precision_score(truth, kept))
        assert point.recall == pytest.approx(recall_score(truth, kept))


def test_a_taggers_curve_ends_at_its_scores():
    text, gold_spans = "aa bb cc dd ee", [Span(0, 5), Span(9, 11), Span(12, 14)]
    predicted = [
        Record("1", text, spans=[Span(0, 2, score=0.9), Span(6, 8, score=0.2), Span(9, 11, score=0.6)])
    ]
    gold = [Record("1", text, spans=gold_spans)]
    scores = metrics.score(predicted, gold, "overlap")
    _, precisions, recalls = ranking_of(predicted, gold, TAGGING, {"test": scores}, "test").curve()
    assert precisions.tolist() == [1, 1, scores["precision"]] and recalls[-1] == pytest.approx(
        scores["recall"]
    )


def test_the_interval_of_an_accuracy_is_the_binomial_one_even_without_a_mistake():
    predicted, gold = classified(np.random.default_rng(1), 200)
    for answers in (predicted, gold):
        right = sum(one.label == truth.label for one, truth in zip(answers, gold, strict=True))
        interval = score_interval(counts_of(answers, gold, "accuracy"), "accuracy")
        assert interval == pytest.approx(stats.binomtest(right, 200).proportion_ci(), abs=0.002)


def test_a_rare_class_is_sampled_first_with_its_surest_and_borderline_rows():
    def row(number, p):
        return Record(
            str(number), f"t{p}", label="spam" if p > 0.5 else "ham", probs={"ham": 1 - p, "spam": p}
        )

    records = [row(*pair) for pair in enumerate([n / 1000 for n in range(400)] + [0.6, 0.99, 0.7, 0.8])]
    spam, ham = shown_samples(records, {"positive": "spam"})["groups"]
    shown = [(one["side"], one["sureness"]) for one in spam["rows"]]
    assert shown == [("Surest", 0.99), ("Surest", 0.8), ("Borderline", 0.6), ("Borderline", 0.7)]
    assert [round(one["sureness"], 3) for one in ham["rows"]] == [0.601, 0.602, 0.603]
