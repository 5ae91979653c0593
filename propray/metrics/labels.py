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
_POSITIVE_NAMES = ("1", "true", "yes", "positive", "pos", "label_1")
_ALL_CLEAR_NAMES = frozenset(
    [
        *("safe", "sfw", "ok", "okay", "fine", "clean", "normal", "neutral", "benign", "harmless", "healthy"),
        *("ham", "legit", "legitimate", "secure", "valid", "acceptable", "appropriate", "compliant"),
        *("none", "other"),
    ]
)
"""The names that say that there is nothing to find, so that the other class is the one looked for."""
_NEGATIONS = ("no", "non", "not", "un", "in", "ir", "il", "im", "dis")
_MIN_MAJORITY_SHARE = 0.75
_EVERYTHING_ELSE = re.compile(
    r"others?|none( of (these|the above))?|misc(ellaneous)?|unknown|irrelevant|unrelated|background"
    r"|off topic|out of (scope|domain)|oos|no (class|label|intent|topic)"
)


def choose_positive_class(counts: Mapping[str, float], requested: str | None = None) -> str | None:
    """Return the positive class of a binary task, or None if there are more than two classes.

    It is the `requested` class if there is one, then the one that `named_positive` finds, then the rarer one.
    """
    if requested is not None and requested not in counts:
        raise ConfigError(
            f"The positive class {requested} is not a label of the gold. {suggest(requested, counts)}"
        )
    if requested is not None and len(counts) > 2:
        raise ConfigError(f"A positive class is one of two, and the gold has {len(counts)}. Leave it unset.")
    if len(counts) > 2:
        return None
    return requested or named_positive(counts) or _rarer(counts)


def named_positive(labels: Collection[str]) -> str | None:
    """Return the label whose name marks it as the positive class, if there is one.

    Such a name means yes, as `true` does. Or it stands beside one that means all clear, as `unsafe` and
    `toxic` do beside `safe`. Or it is negated by another label, as `spam` is by `not-spam`.
    """
    names = {label: re.sub(r"[-_\s]", "", label.casefold()) for label in sorted(labels)}
    means_yes = [label for label in names if label.casefold() in _POSITIVE_NAMES]
    not_clear = [label for label, name in names.items() if name not in _ALL_CLEAR_NAMES]
    beside_clear = not_clear if len(not_clear) == 1 < len(names) else []
    negated = [label for label, name in names.items() if {no + name for no in _NEGATIONS} & {*names.values()}]
    return next(iter(means_yes + beside_clear + negated), None)


def everything_else(settings: Mapping[str, Any]) -> str | None:
    """Return the class to which any text can belong, if a classifier with these settings has one.

    Its name says so, as `other` does. Or it is the one of two that only lacks what the other is named for, or
    that most of the gold has.
    """
    labels, positive = settings["labels"], settings["positive"]
    if positive:
        other = labels[1 - labels.index(positive)]
        # One sentiment is not the lack of the other.
        is_lack = named_positive(labels) and not other.casefold().startswith("neg")
        if is_lack or settings["shares"][labels.index(other)] > _MIN_MAJORITY_SHARE:
            return other
    named = (
        label for label in labels if _EVERYTHING_ELSE.fullmatch(re.sub(r"[-_\s]+", " ", label.casefold()))
    )
    return next(named, None)


def positive_class_of_format_1(counts: Mapping[str, float]) -> str:
    """Return the one of two classes that is positive under a recipe of format 1."""
    negated = [
        match[2] for label in counts if (match := re.fullmatch(r"(no[nt]?|un)[-_ ]?(.+)", label.casefold()))
    ]
    named = (label for label in sorted(counts) if label.casefold() in (*_POSITIVE_NAMES, *negated))
    return next(named, None) or _rarer(counts)


def _rarer(counts: Mapping[str, float]) -> str:
    return min(sorted(counts, reverse=True), key=counts.__getitem__)


def score(pairs: Sequence[Pair], metric: str, positive: str | None) -> dict[str, Any]:
    """Return the `score` under `metric`, with all other figures overall and by label.

    `f1` is that of the positive class, or is micro-averaged if there is none.
    """
    by_label = _counts_by_label(pairs)
    in_gold = [counts for counts in by_label.values() if counts.gold]
    overall = Counts.total(counts for label, counts in by_label.items() if positive in (None, label))
    aucs = [auc(*_scores_and_truth(pairs, label)) for label in _labels_with_auc(pairs, positive)]
    figures = {
        **overall.score._asdict(),
        "macro_f1": fmean([counts.score.f1 for counts in in_gold] or [0]),
        "accuracy": fmean(set(predicted.classes) == set(gold.classes) for predicted, gold in pairs),
        "auc": fmean(aucs) if aucs else None,
    }
    return {
        "metric": metric,
        "score": figures[metric.replace("-", "_")],
        **figures,
        "positive": positive,
        "rows": len(pairs),
        "labels": {
            name: {**counts.score._asdict(), "support": counts.gold} for name, counts in by_label.items()
        },
    }


def group_by_language(pairs: Sequence[Pair]) -> dict[str, list[Pair]]:
    """Return the pairs of each language of the gold, or nothing if no row has a language."""
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(language_of(pair[1].lang) or "none", []).append(pair)
    return {} if list(groups) == ["none"] else {language: groups[language] for language in sorted(groups)}


def by_language(pairs: Sequence[Pair], metric: str, positive: str | None) -> dict[str, dict[str, Any]]:
    """Return the row count, score, F1 and AUC of each language, or nothing if no row has a language.

    Rows without a language are listed under `none`. A language with one class has no AUC.
    """
    scores = {language: score(rows, metric, positive) for language, rows in group_by_language(pairs).items()}
    return {
        language: {key: figures[key] for key in ("rows", "score", "f1", "auc")}
        for language, figures in scores.items()
    }


def by_row(pairs: Sequence[Pair], metric: str, positive: str | None) -> list[dict[str, Counts]]:
    """Return each row's counts, by group. Summed over rows, the groups' mean F1 is the metric."""
    if metric == "auc":
        terms = {
            label: _delong_counts(*_scores_and_truth(pairs, label))
            for label in _labels_with_auc(pairs, positive)
        }
        return [{label: counts[row] for label, counts in terms.items()} for row in range(len(pairs))]
    if metric == "accuracy":
        hits = [int(set(predicted.classes) == set(gold.classes)) for predicted, gold in pairs]
        return [{"": Counts(hit, 1, hit, 1)} for hit in hits]
    rows = [_counts_by_label([pair]) for pair in pairs]
    if metric == "f1":
        return [
            {"": Counts.total(counts[label] for label in counts if positive in (None, label))}
            for counts in rows
        ]
    gold_labels = {label for _, gold in pairs for label in gold.classes}
    return [{label: counts[label] for label in counts if label in gold_labels} for counts in rows]


def rank_of(record: Record, label: str) -> float:
    """Return the score by which the record is ranked for `label`.

    It is the ranking score unless that is missing or 0, and otherwise the probability. A ranking score refers
    to the last class in `probs`, so the other class gets its complement.
    """
    probs, ranking = record.probs or {}, record.columns.get(RANKING_SCORE)
    if not ranking or label not in probs:
        return probs.get(label, 0)
    return float(ranking) if label == list(probs)[-1] else 1 - float(ranking)


def check_has_auc(pairs: Sequence[Pair], positive: str | None) -> None:
    """Raise an error that gives the reason if the pairs have no AUC."""
    if any(predicted.probs is None for predicted, _ in pairs):
        raise DataError("AUC needs a probability for each row. Name the output of `propray tag`.")
    if not _labels_with_auc(pairs, positive):
        raise DataError("The gold holds a single class, so it has no AUC. Score rows of both.")


def _counts_by_label(pairs: Sequence[Pair]) -> dict[str, Counts]:
    predicted_counts = Counter(label for predicted, _ in pairs for label in predicted.classes)
    gold_counts = Counter(label for _, gold in pairs for label in gold.classes)
    hits = Counter(label for predicted, gold in pairs for label in predicted.classes if label in gold.classes)
    return {
        name: Counts(hits[name], predicted_counts[name], hits[name], gold_counts[name])
        for name in sorted(predicted_counts + gold_counts)
    }


def _labels_with_auc(pairs: Sequence[Pair], positive: str | None) -> list[str]:
    """Return the labels that some gold rows have and others lack, if every prediction has probabilities.

    If there is a positive class, no other label is returned.
    """
    gold_counts = Counter(label for _, gold in pairs for label in gold.classes)
    has_probs = all(predicted.probs is not None for predicted, _ in pairs)
    return [
        name
        for name, count in gold_counts.items()
        if has_probs and count < len(pairs) and positive in (None, name)
    ]


def _scores_and_truth(pairs: Sequence[Pair], label: str) -> tuple[np.ndarray, np.ndarray]:
    scores = [rank_of(predicted, label) for predicted, _ in pairs]
    return np.array(scores, float), np.array([label in gold.classes for _, gold in pairs])


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the fraction of `others` that lies below each score. A tie counts as a half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores) + np.searchsorted(others, scores, "right")) / 2 / len(others)


def auc(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the area under the ROC curve. `truth` is a boolean mask of the positive rows."""
    return float(_share_below(scores[truth], scores[~truth]).mean())


def _delong_counts(scores: np.ndarray, truth: np.ndarray) -> list[Counts]:
    """Return each row's DeLong placement value as counts, so that their pooled F1 is the AUC.

    Positives count towards "precision" and negatives towards "recall", and both average to the AUC. F1 moves
    by half of a change in either, so their deviations are doubled.
    """
    placements = np.where(
        truth, _share_below(scores, scores[~truth]), 1 - _share_below(scores, scores[truth])
    )
    terms = (2 * placements - placements[truth].mean()).tolist()
    return [
        Counts(term, 1, 0, 0) if is_positive else Counts(0, 0, term, 1)
        for term, is_positive in zip(terms, truth, strict=True)
    ]
