"""From probabilities to labels. Nothing here needs a model, so stored predictions can be decided anew."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propray.records import Record, Span

Settings = Mapping[str, Any]
_THRESHOLDS = sorted(np.arange(2, 99) / 100, key=lambda threshold: abs(threshold - 0.5))


def distinct_spans(record: Record) -> list[tuple[int, int]]:
    return list(dict.fromkeys((span.start, span.end) for span in record.spans or ()))


def with_span_labels(record: Record, probabilities: np.ndarray, settings: Settings) -> Record:
    """A span that is listed k times gets its k best labels. The spans keep their order."""
    labels, rows = settings["labels"], dict(zip(distinct_spans(record), probabilities, strict=True))
    listed: Counter[tuple[int, int]] = Counter()
    spans = []
    for offsets in ((span.start, span.end) for span in record.spans or ()):
        probs = _named(rows[offsets], labels)
        label = sorted(labels, key=lambda name: -probs[name])[listed[offsets] % len(labels)]
        listed[offsets] += 1
        spans.append(Span(*offsets, label, probs[label], probs))
    return replace(record, spans=spans)


def with_text_labels(record: Record, probabilities: np.ndarray, settings: Settings) -> Record:
    names, row = settings["labels"], probabilities[0]
    chosen = [names[index] for index in np.flatnonzero(chosen_labels(probabilities, settings)[0])]
    if settings["independent"]:
        return replace(record, label=None, labels=chosen, probs=_named(row, names))
    # The positive class comes last, which is how a reader of the output knows it.
    probs = dict(sorted(_named(row, names).items(), key=lambda item: item[0] == settings["positive"]))
    return replace(record, label=chosen[0], labels=None, probs=probs)


def with_threshold(
    gold: Sequence[Record], probabilities: Sequence[np.ndarray], settings: Settings
) -> Settings:
    """The settings with the threshold that does best on the gold, if that is theirs to pick."""
    if settings.get("threshold_search") != "auto":
        return settings
    table = np.concatenate(probabilities)
    truth = np.array([[label in record.classes for label in settings["labels"]] for record in gold])
    tried = ({**settings, "operating_point": {"threshold": float(value)}} for value in _THRESHOLDS)
    return max(tried, key=lambda own: merit(chosen_labels(table, own), truth, own))


def merit(chosen: np.ndarray, truth: np.ndarray, settings: Settings) -> float:
    """The metric of decisions, both (items, labels), or F1 in place of AUC. Quick enough for searches."""
    if settings["metric"] == "accuracy":
        return float((chosen == truth).all(1).mean())
    right, sizes = 2 * np.minimum(chosen, truth).sum(0), chosen.sum(0) + truth.sum(0)
    if settings["metric"] == "macro-f1":
        return float((right / sizes.clip(1))[truth.any(0)].mean())
    columns = settings["labels"].index(positive) if (positive := settings.get("positive")) else slice(None)
    return float(right[columns].sum() / max(1, sizes[columns].sum()))


def chosen_labels(table: np.ndarray, settings: Settings) -> np.ndarray:
    """(texts, labels) of booleans."""
    columns = np.arange(table.shape[1])
    if settings["independent"]:
        return table >= settings["operating_point"]["threshold"]
    if settings["positive"] is None:
        return columns == table.argmax(1)[:, None]
    positive = settings["labels"].index(settings["positive"])
    return (table[:, positive, None] >= settings["operating_point"]["threshold"]) == (columns == positive)


def _named(row: np.ndarray, labels: Sequence[str]) -> dict[str, float]:
    # As Parquet stores them, so that a stored prediction equals a fresh one.
    return dict(zip(labels, row.astype(np.float32).tolist(), strict=True))
