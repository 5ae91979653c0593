"""Scores, as pure functions of gold and predicted records."""

from collections.abc import Callable, Sequence
from typing import Any

from propray.errors import ConfigError, suggest
from propray.metrics import spans
from propray.metrics.pairing import pair
from propray.records import Record

METRICS: dict[str, Callable[[Sequence[spans.Pair]], spans.Counts]] = {
    "overlap": spans.overlap,
    "typed-overlap": spans.typed_overlap,
    "character": spans.character,
    "exact": spans.exact,
    "technique": spans.technique,
}
_TYPED = ("exact", "typed-overlap")


def score(predicted: Sequence[Record], gold: Sequence[Record], metric: str) -> dict[str, Any]:
    """Precision, recall and F1 under `metric`, beside the figures that show whether it was gamed."""
    if metric not in METRICS:
        raise ConfigError(f"Unknown metric {metric}. {suggest(metric, METRICS)}")
    pairs = pair(predicted, gold)
    characters = max(1, sum(len(record.text) for record in gold if record.spans is not None))
    return {
        "metric": metric,
        **METRICS[metric](pairs).score._asdict(),
        "character": spans.character(pairs).score._asdict(),
        "labels": _by_label(pairs, metric) if metric in _TYPED else {},
        "spans": sum(len(found) for found, _ in pairs),
        "gold_spans": sum(len(wanted) for _, wanted in pairs),
        "marked": sum(spans.marked(found) for found, _ in pairs) / characters,
        "gold_marked": sum(spans.marked(wanted) for _, wanted in pairs) / characters,
    }


def by_document(predicted: Sequence[Record], gold: Sequence[Record], metric: str) -> dict[str, spans.Counts]:
    """For predictions that are row for row those of `gold`."""
    pairs: dict[str, list[spans.Pair]] = {}
    for found, wanted in zip(predicted, gold, strict=True):
        pairs.setdefault(wanted.doc_id, []).append((found.spans or (), wanted.spans or ()))
    return {document: METRICS[metric](own) for document, own in pairs.items()}


def _by_label(pairs: Sequence[spans.Pair], metric: str) -> dict[str, dict[str, float]]:
    found = {}
    for label in sorted({span.label for both in pairs for side in both for span in side if span.label}):
        own = [
            ([s for s in ours if s.label == label], [s for s in gold if s.label == label])
            for ours, gold in pairs
        ]
        counts = METRICS[metric](own)
        found[label] = {**counts.score._asdict(), "support": counts.wanted}
    return found
