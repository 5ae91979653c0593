"""Scores, as pure functions of gold and predicted records."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from propray.errors import ConfigError, suggest
from propray.metrics import labels, spans
from propray.metrics.counts import Counts
from propray.metrics.pairing import pair, pair_rows
from propray.records import Record, is_classified

METRICS: dict[str, Callable[[Sequence[spans.Pair]], Counts]] = {
    "overlap": spans.overlap,
    "typed-overlap": spans.typed_overlap,
    "character": spans.character,
    "exact": spans.exact,
    "technique": spans.technique,
}
_TYPED = ("exact", "typed-overlap")
_OF_GIVEN_SPANS = ("technique", "macro-f1")
_TITLES = {"accuracy": "accuracy", "auc": "AUC", "macro-f1": "macro F1"}


def title(metric: str) -> str:
    return _TITLES.get(metric, "F1")


def judged_by(settings: Mapping[str, Any]) -> tuple[str, str | None]:
    """A model's metric and positive class."""
    return settings["metric"], settings.get("positive")


def is_of_texts(metric: str, gold: Sequence[Record]) -> bool:
    """`macro-f1` is of given spans, unless the gold labels whole texts."""
    if metric not in (*METRICS, *labels.METRICS):
        raise ConfigError(f"Unknown metric {metric}. {suggest(metric, [*METRICS, *labels.METRICS])}")
    return metric in labels.METRICS and (metric != "macro-f1" or any(map(is_classified, gold)))


def score(
    predicted: Sequence[Record], gold: Sequence[Record], metric: str, positive: str | None = None
) -> dict[str, Any]:
    """The `score` under `metric`, beside the figures that explain it or show whether it was gamed."""
    if is_of_texts(metric, gold):
        rows = pair_rows(predicted, gold)
        return labels.score(rows, metric, positive) | {
            "languages": labels.by_language(rows, metric, positive)
        }
    pairs = pair(predicted, gold)
    sizes = {"spans": sum(len(found) for found, _ in pairs), "gold_spans": sum(len(own) for _, own in pairs)}
    if metric in _OF_GIVEN_SPANS:
        micro, by_label = spans.technique(pairs).score, _by_label(pairs, "exact")
        macro = fmean([counts.score.f1 for counts in by_label.values() if counts.wanted] or [0])
        figures = {
            "score": micro.f1 if metric == "technique" else macro,
            **micro._asdict(),
            "macro_f1": macro,
        }
        return {"metric": metric, **figures, "labels": _shown(by_label), **sizes}
    characters = max(1, sum(len(record.text) for record in gold if record.spans is not None))
    main = METRICS[metric](pairs).score
    return {
        "metric": metric,
        "score": main.f1,
        **main._asdict(),
        "character": spans.character(pairs).score._asdict(),
        "labels": _shown(_by_label(pairs, metric)) if metric in _TYPED else {},
        **sizes,
        "marked": sum(spans.marked(found) for found, _ in pairs) / characters,
        "gold_marked": sum(spans.marked(wanted) for _, wanted in pairs) / characters,
    }


def positive_in(gold: Sequence[Record], wanted: str | None = None) -> str | None:
    """For gold that comes without a model to say."""
    if any(len(record.labels) != 1 for record in gold if record.labels is not None):
        return None
    return labels.positive_of(Counter(label for record in gold for label in record.classes), wanted)


def by_document(
    predicted: Sequence[Record], gold: Sequence[Record], metric: str, positive: str | None = None
) -> dict[str, dict[str, Counts]]:
    """For predictions that are row for row those of `gold`: each document's counts, in groups.

    Summed over documents, the mean of the groups' F1 is the score. Most metrics have a single group.
    """
    both = list(zip(predicted, gold, strict=True))
    if is_of_texts(metric, gold):
        rows = labels.by_row(both, metric, positive)
    elif metric == "macro-f1":
        known = {span.label for record in gold for span in record.spans or ()}
        rows = [_by_label([(ours.spans or (), theirs.spans or ())], "exact") for ours, theirs in both]
        rows = [{label: row[label] for label in row if label in known} for row in rows]
    else:
        rows = [{"": METRICS[metric]([(ours.spans or (), theirs.spans or ())])} for ours, theirs in both]
    documents: dict[str, dict[str, Counts]] = {}
    for record, row in zip(gold, rows, strict=True):
        own = documents.setdefault(record.doc_id, {})
        own.update({group: Counts.total([row[group], own.get(group, Counts(0, 0, 0, 0))]) for group in row})
    return documents


def _by_label(pairs: Sequence[spans.Pair], metric: str) -> dict[str, Counts]:
    found = {}
    for label in sorted({span.label for both in pairs for side in both for span in side if span.label}):
        own = [
            ([s for s in ours if s.label == label], [s for s in gold if s.label == label])
            for ours, gold in pairs
        ]
        found[label] = METRICS[metric](own)
    return found


def _shown(by_label: dict[str, Counts]) -> dict[str, dict[str, float]]:
    return {label: {**counts.score._asdict(), "support": counts.wanted} for label, counts in by_label.items()}


def main_rows(scores: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """By name, what holds a precision, recall and F1 over all labels."""
    main = {scores["metric"] if title(scores["metric"]) == "F1" else "f1": scores}
    return main | ({"character": scores["character"]} if "character" in scores else {})
