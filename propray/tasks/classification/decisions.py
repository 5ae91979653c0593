"""Turns probabilities into labels.

Nothing here needs a model, so stored predictions can be decoded again.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propray.records import Record, Span

Settings = Mapping[str, Any]
_THRESHOLDS = sorted(np.arange(2, 99) / 100, key=lambda threshold: abs(threshold - 0.5))


def distinct_spans(record: Record) -> list[tuple[int, int]]:
    """Return the (start, end) of the record's spans, in order and without repeats."""
    return list(dict.fromkeys((span.start, span.end) for span in record.spans or ()))


def with_span_labels(record: Record, probabilities: np.ndarray, settings: Settings) -> Record:
    """Return the record with its spans labelled, in their original order.

    A span that is listed k times gets its k best labels.
    """
    labels, rows = settings["labels"], dict(zip(distinct_spans(record), probabilities, strict=True))
    times_seen: Counter[tuple[int, int]] = Counter()
    spans = []
    for offsets in ((span.start, span.end) for span in record.spans or ()):
        probs = _probs_by_label(rows[offsets], labels)
        label = sorted(labels, key=lambda name: -probs[name])[times_seen[offsets] % len(labels)]
        times_seen[offsets] += 1
        spans.append(Span(*offsets, label, probs[label], probs))
    return replace(record, spans=spans)


def with_text_labels(record: Record, probabilities: np.ndarray, settings: Settings) -> Record:
    """Return the record with its predicted label or labels, and the probability of each label."""
    names, row = settings["labels"], probabilities[0]
    chosen = [names[index] for index in np.flatnonzero(chosen_labels(probabilities, settings)[0])]
    if settings["independent"]:
        return replace(record, label=None, labels=chosen, probs=_probs_by_label(row, names))
    # The positive class comes last, which is how a reader of the output knows it.
    probs = dict(
        sorted(_probs_by_label(row, names).items(), key=lambda item: item[0] == settings["positive"])
    )
    return replace(record, label=chosen[0], labels=None, probs=probs)


def with_threshold(
    gold: Sequence[Record], probabilities: Sequence[np.ndarray], settings: Settings
) -> Settings:
    """Return the settings with the threshold that does best on the gold, if the threshold is `auto`."""
    if settings.get("threshold_search") != "auto":
        return settings
    table = np.concatenate(probabilities)
    truth = np.array([[label in record.classes for label in settings["labels"]] for record in gold])
    candidates = (
        {**settings, "operating_point": {"threshold": float(threshold)}} for threshold in _THRESHOLDS
    )
    return max(
        candidates, key=lambda candidate: decision_score(chosen_labels(table, candidate), truth, candidate)
    )


def decision_score(chosen: np.ndarray, truth: np.ndarray, settings: Settings) -> float:
    """Score the chosen labels against the truth, both (items, labels), by the settings' metric.

    F1 stands in for AUC. This is quick enough to call in a search.
    """
    if settings["metric"] == "accuracy":
        return float((chosen == truth).all(1).mean())
    twice_correct, sizes = 2 * np.minimum(chosen, truth).sum(0), chosen.sum(0) + truth.sum(0)
    if settings["metric"] == "macro-f1":
        return float((twice_correct / sizes.clip(1))[truth.any(0)].mean())
    columns = settings["labels"].index(positive) if (positive := settings.get("positive")) else slice(None)
    return float(twice_correct[columns].sum() / max(1, sizes[columns].sum()))


def chosen_labels(table: np.ndarray, settings: Settings) -> np.ndarray:
    """Return which labels each text gets, as booleans in the shape of `table`: (texts, labels)."""
    columns = np.arange(table.shape[1])
    if settings["independent"]:
        return table >= settings["operating_point"]["threshold"]
    if settings["positive"] is None:
        return columns == table.argmax(1)[:, None]
    positive = settings["labels"].index(settings["positive"])
    return (table[:, positive, None] >= settings["operating_point"]["threshold"]) == (columns == positive)


def _probs_by_label(row: np.ndarray, labels: Sequence[str]) -> dict[str, float]:
    # Rounded to float32 as Parquet stores them, so that a stored prediction equals a fresh one.
    return dict(zip(labels, row.astype(np.float32).tolist(), strict=True))
