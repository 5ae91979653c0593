"""Metrics for the numeric scores of whole texts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propray.metrics.counts import Counts
from propray.metrics.labels import Pair, group_by_language
from propray.metrics.pairing import pair_rows
from propray.recipe.tasks import REGRESSION, SCORE
from propray.records import Record, has_spans_or_labels

METRICS = REGRESSION.metrics


def is_scored(record: Record) -> bool:
    """Return whether the record's annotation is a score. Beside labels or spans, `score` is just a column."""
    return isinstance(record.columns.get(SCORE), float) and not has_spans_or_labels(record)


def is_annotated(record: Record) -> bool:
    """Return whether the record has been given spans, labels or a score."""
    return has_spans_or_labels(record) or is_scored(record)


def scores_of(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.columns[SCORE] for record in records], float)


def pair_scores(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Pair]:
    """Return (prediction, gold row) for each gold row that has a score, matched as labelled rows are."""

    def as_labelled(records: Sequence[Record]) -> list[Record]:
        return [replace(record, label=SCORE if SCORE in record.columns else None) for record in records]

    return pair_rows(as_labelled(predicted), as_labelled(gold))


def score(pairs: Sequence[Pair], metric: str) -> dict[str, Any]:
    """Return the `score` under `metric`, with both metrics and the mean and spread of each side.

    `constant_mae` is the lowest MAE that ignoring the text can reach, by always predicting the gold's median.
    """
    predicted, gold = _sides(pairs)
    figures = _metrics(pairs)
    languages = {
        language: {"rows": len(rows), "score": _metrics(rows)[metric]}
        for language, rows in group_by_language(pairs).items()
    }
    return {
        "metric": metric,
        "score": figures[metric],
        **figures,
        "constant_mae": float(np.abs(gold - np.median(gold)).mean()),
        "mean": float(predicted.mean()),
        "deviation": float(predicted.std()),
        "gold_mean": float(gold.mean()),
        "gold_deviation": float(gold.std()),
        "rows": len(pairs),
        "languages": languages,
    }


def spearman(predicted: np.ndarray, gold: np.ndarray) -> float | None:
    """Return the correlation of the two sides' ranks, where equal values share their mean rank.

    It is None if the gold is constant, and 0 if only the predictions are.
    """
    if not np.ptp(gold):
        return None
    if not np.ptp(predicted):
        return 0.0
    return float(np.corrcoef(_centred_ranks(predicted), _centred_ranks(gold))[0, 1])


def by_row(pairs: Sequence[Pair], metric: str) -> list[dict[str, Counts]]:
    """Return a term for each row, whose mean is the metric, as counts whose pooled F1 is that mean."""
    predicted, gold = _sides(pairs)
    terms = np.abs(predicted - gold) if metric == "mae" else _spearman_terms(predicted, gold)
    return [{"": Counts(term, 1, term, 1)} for term in terms.tolist()]


def _sides(pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
    return scores_of([predicted for predicted, _ in pairs]), scores_of([gold for _, gold in pairs])


def _metrics(pairs: Sequence[Pair]) -> dict[str, float | None]:
    predicted, gold = _sides(pairs)
    return {"spearman": spearman(predicted, gold), "mae": float(np.abs(predicted - gold).mean())}


def _mean_above(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each value, return the weight of the greater values over the number of all. A tie counts half."""
    _, groups = np.unique(values, return_inverse=True)
    sums = np.bincount(groups, weights)
    return (sums[::-1].cumsum()[::-1] - sums / 2)[groups] / len(values)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks on a scale from -0.5 to 0.5."""
    return 0.5 - _mean_above(values, np.ones(len(values)))


def _spearman_terms(predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation plus each row's influence on it.

    The correlation is no mean over rows, but to first order it varies as the mean of these terms does. A row
    counts through its own ranks, and through the ranks of the rows above it, which it raises.
    """
    if not (np.ptp(predicted) and np.ptp(gold)):
        return np.zeros(len(gold))

    def covariance_terms(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
        first_ranks, second_ranks = _centred_ranks(first), _centred_ranks(second)
        products = first_ranks * second_ranks
        terms = products + _mean_above(first, second_ranks) + _mean_above(second, first_ranks)
        return float(products.mean()), terms - terms.mean()

    covariance, influence = covariance_terms(predicted, gold)
    variances, influences = zip(*(covariance_terms(side, side) for side in (predicted, gold)), strict=True)
    relative_growth = influences[0] / variances[0] + influences[1] / variances[1]
    return (covariance + influence - covariance * relative_growth / 2) / np.sqrt(np.prod(variances))
