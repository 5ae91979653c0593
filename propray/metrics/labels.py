"""Metrics for the labels of whole texts."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from propray.errors import ConfigError, DataError, suggest
from propray.metrics.counts import Counts
from propray.recipe.values import language_of
from propray.records import RANKING_SCORE, Record

Pair = tuple[Record, Record]
"""The predicted and the gold record of one text."""

METRICS = ("f1", "macro-f1", "accuracy", "auc")
_YES = ("1", "true", "yes", "positive", "pos", "label_1")
_DENIAL = re.compile(r"(no[nt]?|un)[-_ ]?(.+)")


def positive_of(counts: Mapping[str, float], wanted: str | None = None) -> str | None:
    """Of two classes: the wanted one, one whose name says yes or that the other denies, or the rarer."""
    if wanted is not None and wanted not in counts:
        raise ConfigError(
            f"The positive class {wanted} is not a label of the gold. {suggest(wanted, counts)}"
        )
    if wanted is not None and len(counts) > 2:
        raise ConfigError(f"A positive class is one of two, and the gold has {len(counts)}. Leave it unset.")
    if len(counts) > 2:
        return None
    return wanted or named_positive(counts) or min(sorted(counts, reverse=True), key=counts.__getitem__)


def named_positive(labels: Collection[str]) -> str | None:
    denied = [match[2] for label in labels if (match := _DENIAL.fullmatch(label.casefold()))]
    return next((label for label in sorted(labels) if label.casefold() in (*_YES, *denied)), None)


def score(pairs: Sequence[Pair], metric: str, positive: str | None) -> dict[str, Any]:
    """`f1` is that of the positive class, and without one micro-averaged."""
    by_label = _by_label(pairs)
    known = [counts for counts in by_label.values() if counts.wanted]
    main = Counts.total(counts for label, counts in by_label.items() if positive in (None, label))
    areas = [auc(*_ranked(pairs, label)) for label in _ranked_labels(pairs, positive)]
    figures = {
        **main.score._asdict(),
        "macro_f1": fmean([counts.score.f1 for counts in known] or [0]),
        "accuracy": fmean(set(ours.classes) == set(gold.classes) for ours, gold in pairs),
        "auc": fmean(areas) if areas else None,
    }
    return {
        "metric": metric,
        "score": figures[metric.replace("-", "_")],
        **figures,
        "positive": positive,
        "rows": len(pairs),
        "labels": {name: {**own.score._asdict(), "support": own.wanted} for name, own in by_label.items()},
    }


def by_language(pairs: Sequence[Pair], metric: str, positive: str | None) -> dict[str, dict[str, Any]]:
    """Rows without a language are under `none`. A language with one class has no AUC."""
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(language_of(pair[1].lang) or "none", []).append(pair)
    scores = {language: score(groups[language], metric, positive) for language in sorted(groups)}
    return {
        language: {key: own[key] for key in ("rows", "score", "f1", "auc")}
        for language, own in scores.items()
        if list(groups) != ["none"]
    }


def by_row(pairs: Sequence[Pair], metric: str, positive: str | None) -> list[dict[str, Counts]]:
    """Each row's counts in groups. Summed over rows, the groups' mean F1 is the metric."""
    if metric == "auc":
        terms = {label: _placements(*_ranked(pairs, label)) for label in _ranked_labels(pairs, positive)}
        return [{label: own[row] for label, own in terms.items()} for row in range(len(pairs))]
    if metric == "accuracy":
        hits = [int(set(ours.classes) == set(gold.classes)) for ours, gold in pairs]
        return [{"": Counts(hit, 1, hit, 1)} for hit in hits]
    rows = [_by_label([pair]) for pair in pairs]
    if metric == "f1":
        return [{"": Counts.total(own[label] for label in own if positive in (None, label))} for own in rows]
    known = {label for _, gold in pairs for label in gold.classes}
    return [{label: own[label] for label in own if label in known} for own in rows]


def rank_of(record: Record, label: str) -> float:
    """What orders predictions for a label. A ranking score is that of the last class in `probs`."""
    probs, ranking = record.probs or {}, record.columns.get(RANKING_SCORE)
    if not ranking or label not in probs:
        return probs.get(label, 0)
    return float(ranking) if label == list(probs)[-1] else 1 - float(ranking)


def check_ranked(pairs: Sequence[Pair], positive: str | None) -> None:
    """Says why there is no AUC."""
    if any(ours.probs is None for ours, _ in pairs):
        raise DataError("AUC needs a probability for each row. Name the output of `propray tag`.")
    if not _ranked_labels(pairs, positive):
        raise DataError("The gold holds a single class, so it has no AUC. Score rows of both.")


def _by_label(pairs: Sequence[Pair]) -> dict[str, Counts]:
    found = Counter(label for ours, _ in pairs for label in ours.classes)
    wanted = Counter(label for _, gold in pairs for label in gold.classes)
    right = Counter(label for ours, gold in pairs for label in ours.classes if label in gold.classes)
    return {
        name: Counts(right[name], found[name], right[name], wanted[name]) for name in sorted(found + wanted)
    }


def _ranked_labels(pairs: Sequence[Pair], positive: str | None) -> list[str]:
    """Those that some gold rows have and others lack, if every prediction has probabilities."""
    wanted = Counter(label for _, gold in pairs for label in gold.classes)
    ranked = all(ours.probs is not None for ours, _ in pairs)
    return [name for name, n in wanted.items() if ranked and n < len(pairs) and positive in (None, name)]


def _ranked(pairs: Sequence[Pair], label: str) -> tuple[np.ndarray, np.ndarray]:
    scores = [rank_of(ours, label) for ours, _ in pairs]
    return np.array(scores, float), np.array([label in gold.classes for _, gold in pairs])


def _below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` under each score, with ties as halves."""
    others = np.sort(others)
    return (np.searchsorted(others, scores) + np.searchsorted(others, scores, "right")) / 2 / len(others)


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    return float(_below(scores[truth], scores[~truth]).mean())


def _placements(scores: np.ndarray, truth: np.ndarray) -> list[Counts]:
    """DeLong's terms: positives count towards "precision" and negatives towards "recall".

    Both average to the AUC. F1 moves by half of a change in either, so their deviations are doubled.
    """
    places = np.where(truth, _below(scores, scores[~truth]), 1 - _below(scores, scores[truth]))
    terms = (2 * places - places[truth].mean()).tolist()
    return [Counts(t, 1, 0, 0) if yes else Counts(0, 0, t, 1) for t, yes in zip(terms, truth, strict=True)]
