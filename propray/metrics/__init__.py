"""Scores, as pure functions of gold and predicted records."""

from collections.abc import Callable, Sequence
from typing import Any

from propray.errors import ConfigError, suggest
from propray.metrics import spans
from propray.metrics.pairing import pair
from propray.records import Record

METRICS: dict[str, Callable[[Sequence[spans.Pair]], spans.Score]] = {
    "overlap": spans.overlap,
    "typed-overlap": spans.typed_overlap,
    "character": spans.character,
    "exact": spans.exact,
    "technique": spans.technique,
}


def score(predicted: Sequence[Record], gold: Sequence[Record], metric: str) -> dict[str, Any]:
    """Precision, recall and F1 under `metric`, beside the figures that show whether it was gamed."""
    if metric not in METRICS:
        raise ConfigError(f"Unknown metric {metric}. {suggest(metric, METRICS)}")
    pairs = pair(predicted, gold)
    characters = max(1, sum(len(record.text) for record in gold if record.spans is not None))
    return {
        "metric": metric,
        **METRICS[metric](pairs)._asdict(),
        "character": spans.character(pairs)._asdict(),
        "spans": sum(len(found) for found, _ in pairs),
        "gold_spans": sum(len(wanted) for _, wanted in pairs),
        "marked": sum(spans.marked(found) for found, _ in pairs) / characters,
        "gold_marked": sum(spans.marked(wanted) for _, wanted in pairs) / characters,
    }
