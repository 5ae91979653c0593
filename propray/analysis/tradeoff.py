"""Ranks a model's held-out predictions by their scores, to show what each threshold keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from propray import metrics
from propray.analysis.intervals import proportion_interval
from propray.audit.design import shortest_between
from propray.recipe.tasks import SCORE, TaskInfo
from propray.records import CONFIDENCE, Record

_TARGETS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_THRESHOLDS = 4
MIN_KEPT = 10
_SLACK = 0.97
_TOP_SHARES = (0.5, 0.25, 0.1, 0.02)


class Point(NamedTuple):
    """What a threshold keeps."""

    threshold: float
    kept: int
    precision: float
    low: float
    high: float
    recall: float


@dataclass(frozen=True)
class Ranking:
    """Predictions in order of falling score. Where one answer is forced, precision is accuracy."""

    name: str | None
    """The score's name in `--keep`, or None if it is that of a span."""
    scores: np.ndarray
    counts: np.ndarray
    """Each prediction's `Counts`, as (predictions, 4)."""
    gold: float
    """The denominator of recall."""
    by_coverage: bool = False
    """Whether `recall` is the share of the predictions that is kept."""
    own_threshold: float | None = None

    @property
    def measures(self) -> tuple[str, str]:
        return ("accuracy", "coverage") if self.by_coverage else ("precision", "recall")

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the count, the precision and the recall at each distinct score."""
        last = np.flatnonzero(np.diff(self.scores, append=-np.inf))
        hits, kept, found, _ = self.counts.cumsum(0)[last].T
        return last + 1, hits / kept, found / self.gold

    def at(self, threshold: float) -> Point | None:
        is_kept = self.scores.astype(np.float32) >= np.float32(threshold)
        if not (count := int(is_kept.sum())):
            return None
        hits, kept, found, _ = self.counts[is_kept].sum(0)
        return Point(
            threshold, count, hits / kept, *proportion_interval(hits / kept, count), found / self.gold
        )

    def thresholds(self) -> list[Point]:
        """Return the model's own threshold, and the lowest ones that reach some round precisions."""
        counts, precisions, _ = self.curve()
        reaching = (counts[(precisions >= target) & (counts >= MIN_KEPT)] for target in _TARGETS)
        sizes = sorted({int(one.max()) for one in reaching if len(one)} - {len(self.scores)})
        # Giving up a few rows leaves room for a threshold of few digits.
        gaps = (
            (self.scores[size], self.scores[int(_SLACK * (size - 1))]) for size in sizes[:_MAX_THRESHOLDS]
        )
        cuts = [shortest_between(*gap) for gap in gaps]
        return [point for cut in sorted({*cuts, self.own_threshold or 0}) if (point := self.at(cut))]


def ranking_of(
    predicted: Sequence[Record], gold: Sequence[Record], task: TaskInfo, entry: Mapping[str, Any], split: str
) -> Ranking | None:
    """Rank the predictions, which match the gold row for row, or return None if they have no scores."""
    scores, pairs = entry[split], list(zip(predicted, gold, strict=True))
    items: list[tuple[Any, ...]]
    if not task.labels_texts:
        count = metrics.METRICS[scores["metric"] if task.finds_spans else "exact"]
        items = [
            (span.score, *count([([span], truth.spans or ())]))
            for record, truth in pairs
            for span in record.spans or ()
        ]
        if task.finds_spans:
            return _ranked(None, items, count([((), truth.spans or ()) for truth in gold]).gold)
        return _ranked(None, [(*item[:3], 1, 1) for item in items], len(items), by_coverage=True)
    if positive := scores["positive"]:
        hits = [positive in truth.classes for truth in gold]
        items = [
            ((one.probs or {}).get(positive, 0), hit, 1, hit, 1)
            for one, hit in zip(predicted, hits, strict=True)
        ]
        threshold = entry["operating_point"].get("threshold")
        return _ranked(f"probs.{positive}", items, sum(hits), own_threshold=threshold)
    items = [(_confidence(one), set(one.classes) == set(truth.classes), 1, 1, 1) for one, truth in pairs]
    return _ranked(CONFIDENCE, items, len(items), by_coverage=True)


def top_shares(predicted: Sequence[Record], gold: Sequence[Record]) -> list[dict[str, Any]]:
    """Return, for several cuts of a numeric score, the share of rows kept and the gold's scores there."""
    scores, truth = metrics.scores_of(predicted), metrics.scores_of(gold)
    rows = {}
    for share in _TOP_SHARES:
        cut = shortest_between(*np.quantile(scores, (1 - share / _SLACK, 1 - share * _SLACK)))
        if MIN_KEPT <= len(kept := truth[scores.astype(np.float32) >= np.float32(cut)]) < len(truth):
            low, high = np.quantile(kept, (0.1, 0.9))
            figures = {"share": len(kept) / len(truth), "mean": kept.mean(), "low": low, "high": high}
            rows[len(kept)] = {"keep": f"{SCORE}>={cut:.9g}", "count": len(kept), **figures}
    return list(rows.values())


def _confidence(record: Record) -> float:
    """Return the confidence, which for a model that was not calibrated is the probability of its answer."""
    if (confidence := record.columns.get(CONFIDENCE)) is not None or not record.probs:
        return confidence or 0
    if record.labels is None:
        return max(record.probs.values())
    return float(np.prod([p if label in record.labels else 1 - p for label, p in record.probs.items()]))


def _ranked(
    name: str | None, items: Sequence[tuple[Any, ...]], gold: float, **options: Any
) -> Ranking | None:
    table = np.array(items, float).reshape(-1, 5)
    if not gold or np.isnan(table[:, 0]).any() or len(np.unique(table[:, 0])) < 3:
        return None
    table = table[np.argsort(-table[:, 0], kind="stable")]
    return Ranking(name, table[:, 0], table[:, 1:], gold, **options)
