"""Computes scores as pure functions of gold and predicted records."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from propray.errors import ConfigError, suggest
from propray.metrics import labels, scores, spans
from propray.metrics.counts import Counts
from propray.metrics.pairing import pair, pair_rows
from propray.metrics.scores import is_scored as is_scored
from propray.metrics.scores import scores_of as scores_of
from propray.recipe.tasks import LOWER_IS_BETTER
from propray.records import Record, is_classified

METRICS: dict[str, Callable[[Sequence[spans.Pair]], Counts]] = {
    "overlap": spans.overlap,
    "typed-overlap": spans.typed_overlap,
    "character": spans.character,
    "exact": spans.exact,
    "technique": spans.technique,
}
_TYPED_METRICS = ("exact", "typed-overlap")
_SPAN_CLASSIFICATION_METRICS = ("technique", "macro-f1")
_TITLES = {"accuracy": "accuracy", "auc": "AUC", "macro-f1": "macro F1", "spearman": "Spearman", "mae": "MAE"}


def title(metric: str) -> str:
    """Return the metric's name as reports show it."""
    return _TITLES.get(metric, "F1")


def sign(metric: str) -> int:
    """Return 1 if a higher score is better, and -1 if a lower one is. Compare models by `sign * score`."""
    return -1 if metric in LOWER_IS_BETTER else 1


def in_points(metric: str) -> bool:
    """Return whether reports show the metric times 100. An error stays on the scale of the gold."""
    return metric not in LOWER_IS_BETTER


def shown(metric: str, value: float, format_sign: str = "") -> str:
    """Return a score or a gain as reports show it. `format_sign` may be "+"."""
    return f"{100 * value:{format_sign}.2f}" if in_points(metric) else f"{value:{format_sign}.4g}"


def with_empty_answer(predicted: Record, *, spans: bool = False) -> Record:
    """Let a row without a predicted label, or without `spans`, count as one in which nothing was found."""
    if spans:
        return predicted if predicted.spans is not None else replace(predicted, spans=())
    return predicted if is_classified(predicted) else replace(predicted, labels=(), probs={})


def metric_and_positive(settings: Mapping[str, Any]) -> tuple[str, str | None]:
    """Return the metric and the positive class from a model's settings."""
    return settings["metric"], settings.get("positive")


def scores_whole_texts(metric: str, gold: Sequence[Record]) -> bool:
    """Return whether the metric scores the labels of whole texts, as opposed to spans or numbers.

    `macro-f1` scores the labels of given spans, unless the gold labels whole texts.
    """
    if metric not in (known := [*METRICS, *labels.METRICS, *scores.METRICS]):
        raise ConfigError(f"Unknown metric {metric}. {suggest(metric, known)}")
    return metric in labels.METRICS and (metric != "macro-f1" or any(map(is_classified, gold)))


def score(
    predicted: Sequence[Record], gold: Sequence[Record], metric: str, positive: str | None = None
) -> dict[str, Any]:
    """Return the `score` under `metric`, with the figures that explain it or show whether it was gamed."""
    if metric in scores.METRICS:
        return scores.score(scores.pair_scores(predicted, gold), metric)
    if scores_whole_texts(metric, gold):
        rows = pair_rows(predicted, gold)
        return labels.score(rows, metric, positive) | {
            "languages": labels.by_language(rows, metric, positive)
        }
    pairs = pair(predicted, gold)
    sizes = {
        "spans": sum(len(predicted_spans) for predicted_spans, _ in pairs),
        "gold_spans": sum(len(gold_spans) for _, gold_spans in pairs),
    }
    if metric in _SPAN_CLASSIFICATION_METRICS:
        micro, by_label = spans.technique(pairs).score, _counts_by_label(pairs, "exact")
        macro = fmean([counts.score.f1 for counts in by_label.values() if counts.gold] or [0])
        figures = {
            "score": micro.f1 if metric == "technique" else macro,
            **micro._asdict(),
            "macro_f1": macro,
        }
        return {"metric": metric, **figures, "labels": _label_figures(by_label), **sizes}
    characters = max(1, sum(len(record.text) for record in gold if record.spans is not None))
    overall = METRICS[metric](pairs).score
    return {
        "metric": metric,
        "score": overall.f1,
        **overall._asdict(),
        "character": spans.character(pairs).score._asdict(),
        "labels": _label_figures(_counts_by_label(pairs, metric)) if metric in _TYPED_METRICS else {},
        **sizes,
        "marked": sum(spans.marked(predicted_spans) for predicted_spans, _ in pairs) / characters,
        "gold_marked": sum(spans.marked(gold_spans) for _, gold_spans in pairs) / characters,
    }


def positive_class_of_gold(gold: Sequence[Record], requested: str | None = None) -> str | None:
    """Choose the positive class from the gold, for when there is no model to name it.

    Multi-label gold has none.
    """
    if any(len(record.labels) != 1 for record in gold if record.labels is not None):
        return None
    return labels.choose_positive_class(
        Counter(label for record in gold for label in record.classes), requested
    )


def by_document(
    predicted: Sequence[Record], gold: Sequence[Record], metric: str, positive: str | None = None
) -> dict[str, dict[str, Counts]]:
    """Return each document's counts, by group. The predictions must match `gold` row for row.

    Once the counts are summed over documents, the mean of the groups' F1 is the score. Most metrics have a
    single group.
    """
    pairs = list(zip(predicted, gold, strict=True))
    if metric in scores.METRICS:
        rows = scores.by_row(pairs, metric)
    elif scores_whole_texts(metric, gold):
        rows = labels.by_row(pairs, metric, positive)
    elif metric == "macro-f1":
        gold_labels = {span.label for record in gold for span in record.spans or ()}
        rows = [
            _counts_by_label([(prediction.spans or (), reference.spans or ())], "exact")
            for prediction, reference in pairs
        ]
        rows = [{label: row[label] for label in row if label in gold_labels} for row in rows]
    else:
        rows = [
            {"": METRICS[metric]([(prediction.spans or (), reference.spans or ())])}
            for prediction, reference in pairs
        ]
    documents: dict[str, dict[str, Counts]] = {}
    for record, row in zip(gold, rows, strict=True):
        totals = documents.setdefault(record.doc_id, {})
        for group, counts in row.items():
            totals[group] = Counts.total([counts, totals.get(group, Counts(0, 0, 0, 0))])
    return documents


def _counts_by_label(pairs: Sequence[spans.Pair], metric: str) -> dict[str, Counts]:
    counts = {}
    for label in sorted(
        {span.label for span_pair in pairs for side in span_pair for span in side if span.label}
    ):
        label_pairs = [
            (
                [span for span in predicted if span.label == label],
                [span for span in gold if span.label == label],
            )
            for predicted, gold in pairs
        ]
        counts[label] = METRICS[metric](label_pairs)
    return counts


def _label_figures(by_label: dict[str, Counts]) -> dict[str, dict[str, float]]:
    return {label: {**counts.score._asdict(), "support": counts.gold} for label, counts in by_label.items()}


def main_rows(scores: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Return the parts of `scores` that hold a precision, recall and F1 over all labels, by row name."""
    main = {scores["metric"] if title(scores["metric"]) == "F1" else "f1": scores}
    return main | ({"character": scores["character"]} if "character" in scores else {})


def average_note(scores: Mapping[str, Any]) -> str:
    """Return a sentence that says how the precision, recall and F1 in `scores` cover the labels."""
    if positive := scores.get("positive"):
        return f"They are those of the class {positive}."
    return "They are micro-averaged over the labels." if len(scores["labels"]) > 1 else ""
