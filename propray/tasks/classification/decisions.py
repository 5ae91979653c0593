"""Turns probabilities into labels.

Nothing here needs a model, so stored predictions can be decoded again.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from propray.arrays import bounds_of
from propray.record_columns import Spans, probs_to_arrow, probs_to_struct
from propray.records import CONFIDENCE

Settings = Mapping[str, Any]
_THRESHOLDS = sorted(np.arange(2, 99) / 100, key=lambda threshold: abs(threshold - 0.5))


def distinct_spans(spans: Spans) -> tuple[Spans, np.ndarray]:
    """Return the spans without repeats of a record's offsets, and the index among those of every span."""
    keys = np.stack([spans.record, spans.start, spans.end], 1)
    _, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return spans.take(firsts[order]), np.argsort(order)[groups.reshape(-1)]


def span_label_column(rows: pa.Table, probabilities: np.ndarray, labels: Sequence[str]) -> pa.Array:
    """Return the records' spans in their original order, labelled from a table (distinct spans, labels).

    A span that is listed k times gets its k best labels.
    """
    spans = Spans.from_arrow(rows["spans"], labels)
    _, items = distinct_spans(spans)
    times_seen = np.argsort(np.argsort(items, kind="stable")) - bounds_of(np.bincount(items))[items]
    table, each = probabilities.astype(np.float32)[items], np.arange(len(items))
    chosen = np.argsort(-table, 1, kind="stable")[each, times_seen % len(labels)]
    labelled = spans._replace(label=chosen, score=table[each, chosen])
    return labelled.to_arrow(len(rows), labels, probs_to_arrow(table, labels))


def text_label_columns(
    table: np.ndarray, settings: Settings, familiarity: np.ndarray | None = None, *, as_struct: bool = False
) -> dict[str, pa.Array]:
    """Return the texts' `label` or `labels`, `probs` and `confidence`, from a table (texts, labels).

    The `probs` are a map, or `as_struct` what outputs store, which takes far less time for many labels.
    """
    names, is_chosen = settings["labels"], chosen_labels(table, settings)
    label = pa.array(names, pa.string()).take(is_chosen.nonzero()[1])
    labels = pa.nulls(len(table), pa.list_(pa.string()))
    if settings["independent"]:
        labels = pa.ListArray.from_arrays(bounds_of(is_chosen.sum(1)).astype(np.int32), label)
        label = pa.nulls(len(table), pa.string())
    # The positive class comes last, which is how a reader of the output knows it.
    order = np.argsort([name == settings["positive"] for name in names], kind="stable")
    return {
        "label": label,
        "labels": labels,
        "probs": probs_to_struct(table, names)
        if as_struct
        else probs_to_arrow(table[:, order], names, order),
        CONFIDENCE: pa.array(confidences(table, is_chosen, familiarity, settings), pa.float32()),
    }


def confidences(
    table: np.ndarray, is_chosen: np.ndarray, familiarity: np.ndarray | None, settings: Settings
) -> np.ndarray:
    """Return the probability that all that is chosen for each text is right, and all else wrong.

    A text that is unlike the model's own belongs to no class, unless one stands for everything else. A model
    that was not calibrated gives the plain probability of its answer.
    """
    calibration = settings.get("confidence", {"temperature": 1, "everything_else": None})
    power = 1 / calibration["temperature"]
    if settings["independent"]:
        right = np.where(is_chosen, table, 1 - table)
        sureness = (right**power / (right**power + (1 - right) ** power)).prod(1)
    else:
        tempered = table if power == 1 else table**power
        sureness = tempered[is_chosen] / np.maximum(tempered.sum(1), 1e-30)
    if familiarity is None:
        return sureness
    is_a_class = [name != calibration["everything_else"] for name in settings["labels"]]
    return np.where(is_chosen[:, is_a_class].any(1), familiarity * sureness, sureness)


def with_threshold(truth: np.ndarray, table: np.ndarray, settings: Settings) -> Settings:
    """Return the settings with the threshold that does best, if the threshold is `auto`.

    The gold's labels in `truth` and the probabilities in `table` are both (texts, labels).
    """
    if settings.get("threshold_search") != "auto":
        return settings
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
