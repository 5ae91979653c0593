"""Finds the boundary between the rows of a pool that are like the gold and the others, from embeddings.

There are no off-task labels, so this is learning from positive and unlabelled rows. A logistic regression
of the gold against the pool ranks the rows, and the gold's held-out scores say how many on-task rows each
threshold would lose. Nothing is dropped unless that loss is shown to be small, so a clean pool stays whole.

Class names, or gold from another source than the pool, are no sample of the pool's on-task rows. They find
their nearest rows, and that group grows until it meets a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

_FOLDS = 5
_COST_OF_A_LOST_ROW = 3
"""Dropping an on-task row is as bad as keeping this many off-task ones, since unusual rows teach most."""
_MIN_GAIN = 0.03
"""The share of the pool that selection must surely clean up to be worth doing."""
_MIN_ROWS = 20
"""The fewest on-task rows that count as some."""
_POOLS_SAY = 2
"""How much the classes' shares of the pool count in the gold's weights, beside their shares of the gold."""
_GROWTH_ROUNDS = 6
_MIN_GAP = 4.8
"""The distance between two groups, in standard deviations, that cutting one group in two does not reach."""
_MIN_QUERIES_FOR_A_SCALE = 10
_MIN_NEARNESS = 0.75


@dataclass(frozen=True)
class TaskTexts:
    """Texts that show what the task is about."""

    texts: Sequence[str]
    """The texts, with those of one document next to each other."""
    classes: Sequence[int]
    """The number of each text's class, which is 0 throughout if the task has no single labels."""
    are_gold: bool
    """Whether the texts are rows like the pool's own, and not names or descriptions."""


class Boundary(NamedTuple):
    """A linear rule on embeddings."""

    weights: np.ndarray
    bias: float

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.weights + self.bias

    def keeps(self, vectors: np.ndarray) -> np.ndarray:
        return self.scores(vectors) >= 0

    def moved_to(self, threshold: float) -> "Boundary":
        return Boundary(self.weights, self.bias - threshold)


class Finding(NamedTuple):
    """How much of a pool is on-task."""

    on_task: Literal["all", "some", "none"]
    boundary: Boundary | None = None
    """The rule that keeps the on-task rows, if they are `some`."""


def find_on_task(task: TaskTexts, vectors: np.ndarray, pool: np.ndarray) -> Finding:
    """Compare the unit `vectors` of the task's texts with those of some rows of the `pool`."""
    # Some encoders put all texts in a narrow cone, on which one strength of regularisation would not fit.
    mean, scale = pool.mean(0), (pool.std(0) + 1e-6) * np.sqrt(pool.shape[1])
    rows, similarities = (pool - mean) / scale, pool @ vectors.T
    grown = _grow_to_gap(rows, similarities)
    if task.are_gold:
        classes = np.asarray(task.classes)
        weights = _class_weights(vectors, classes, similarities)
        finding = _separate((vectors - mean) / scale, classes, weights, rows)
        kept = finding.boundary.keeps(rows).sum() if finding.boundary else _MIN_ROWS
        if grown and finding.on_task != "all" and grown.keeps(rows).sum() > 2 * kept:
            finding = Finding("some", grown)
    elif grown:
        finding = Finding("some", grown)
    else:
        finding = Finding("none" if _are_far_from_all(vectors, similarities) else "all")
    if not finding.boundary:
        return finding
    weights = finding.boundary.weights / scale
    return Finding("some", Boundary(weights, finding.boundary.bias - float(mean @ weights)))


def find_in_sample(task: TaskTexts, vectors: np.ndarray, sample: np.ndarray) -> Finding:
    """Do as `find_on_task` for a fair sample of the pool, and keep all if the rest is about the same thing.

    Gold that is narrower than its pool, or was collected elsewhere, can be told from nearly all of it.
    """
    finding = find_on_task(task, vectors, sample)
    if finding.on_task == "all" or not task.are_gold:
        return finding
    similarities = (sample[~finding.boundary.keeps(sample)] if finding.boundary else sample) @ vectors.T
    usual, within_gold = similarities.mean(), (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()
    is_as_near = np.median(similarities.max(1)) - usual >= 0.9 * (np.median(_nearest_other(vectors)) - usual)
    # Lower values mean that the gold has no common topic, and higher ones that the encoder finds all alike.
    shares_topic = 0.12 < within_gold < 0.5 and usual >= 0.6 * within_gold
    return Finding("all") if is_as_near or shares_topic else finding


def _separate(gold: np.ndarray, classes: np.ndarray, weights: np.ndarray, pool: np.ndarray) -> Finding:
    """Fit the gold against the whole pool, and then again against only the rows that this fit drops."""
    dropped = 0.0
    for _ in range(2):
        boundary, gold_scores, pool_scores = _cross_fit(gold, classes, weights, pool, dropped)
        threshold, dropped, gain = _best_threshold(gold_scores, weights, pool_scores)
        if dropped < _MIN_GAIN / 3:
            break
    if gain < _MIN_GAIN:
        return Finding("all")
    # Half of the on-task rows score above the gold's median, where hardly any other row does.
    if 2 * (pool_scores >= np.median(gold_scores)).sum() < _MIN_ROWS:
        return Finding("none")
    return Finding("some", boundary.moved_to(threshold))


def _cross_fit(
    gold: np.ndarray, classes: np.ndarray, weights: np.ndarray, pool: np.ndarray, dropped: float
) -> tuple[Boundary, np.ndarray, np.ndarray]:
    """Return the mean of the folds' rules, and the held-out scores of the gold and the pool.

    If a share of the pool is to be `dropped`, each fold fits again with the pool's best rows as more gold.
    """
    gold_folds, pool_folds = _folds(classes), np.arange(len(pool)) % _FOLDS
    gold_scores, pool_scores, rules = np.zeros(len(gold)), np.zeros(len(pool)), []
    for fold in range(_FOLDS):
        seen, rows = gold_folds != fold, pool[pool_folds != fold]
        rule = _fit(gold[seen], rows, 0.3, weights[seen])
        if dropped:
            ranked, border = rows[np.argsort(rule.scores(rows))], int(dropped * len(rows))
            best = ranked[border + int(0.3 * (len(rows) - border)) :]
            worst = ranked[: max(1, border if dropped > 0.5 else int(0.8 * border))]
            rule = _fit(np.r_[gold[seen], best], worst, 0.6, np.r_[weights[seen], np.ones(len(best))])
        gold_scores[~seen] = rule.scores(gold[~seen])
        pool_scores[pool_folds == fold] = rule.scores(pool[pool_folds == fold])
        rules.append(rule)
    mean = Boundary(
        np.mean([rule.weights for rule in rules], 0), float(np.mean([rule.bias for rule in rules]))
    )
    return mean, gold_scores, pool_scores


def _folds(classes: np.ndarray) -> np.ndarray:
    """Cut each class into runs of neighbouring rows, since neighbours often come from one document."""
    folds = np.zeros(len(classes), int)
    for number in np.unique(classes):
        (members,) = np.nonzero(classes == number)
        folds[members] = (np.arange(len(members)) * _FOLDS // len(members) + number) % _FOLDS
    return folds


def _fit(
    positives: np.ndarray, negatives: np.ndarray, inverse_strength: float, weights: np.ndarray
) -> Boundary:
    """Fit a logistic regression in which both sides weigh the same. `weights` are those of the positives."""
    from sklearn.linear_model import LogisticRegression

    balanced = 2000 * np.r_[weights / weights.sum(), np.full(len(negatives), 1 / len(negatives))]
    is_positive = np.arange(len(balanced)) < len(positives)
    model = LogisticRegression(C=inverse_strength, tol=1e-3, max_iter=1000)
    model.fit(np.r_[positives, negatives], is_positive, balanced)
    return Boundary(model.coef_[0], float(model.intercept_[0]))


def _class_weights(gold: np.ndarray, classes: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """Weigh up the gold of the classes that are common in the pool.

    Gold often has the same number of rows for each class. A class that fills most of the pool would then look
    like text of which the gold has too little, and be dropped.
    """
    nearest_class, to_gold = classes[similarities.argmax(1)], _nearest_other(gold)
    weights = np.zeros(len(gold))
    for number in np.unique(classes):
        is_near = similarities.max(1) >= np.median(to_gold[classes == number])
        weights[classes == number] = (is_near & (nearest_class == number)).sum() / (classes == number).sum()
    return 1 + _POOLS_SAY * weights * len(gold) / (weights.sum() + _MIN_ROWS)


def _best_threshold(gold: np.ndarray, weights: np.ndarray, pool: np.ndarray) -> tuple[float, float, float]:
    """Return the best threshold on held-out scores, the share of the pool that it drops, and its sure gain.

    The gain is the dropped share, less twice the on-task share that may be lost with it.
    """
    from scipy import special

    weights = weights / weights.sum()
    count, thresholds = 1 / (weights**2).sum(), np.sort(pool)
    # A few gold rows leave holes in the tail of their scores, which a kernel fills.
    bandwidth = 0.7 * np.sqrt(np.cov(gold, aweights=weights)) * count**-0.2 + 1e-9
    lost = np.minimum(special.ndtr((thresholds[:, None] - gold) / bandwidth) @ weights, 0.999)
    dropped = np.arange(len(pool)) / len(pool)
    merits = dropped - _COST_OF_A_LOST_ROW * (1 - dropped) * lost / (1 - lost)
    best = np.where(lost < 0.5, merits, -np.inf).argmax()
    at_most = min(0.999, special.betaincinv(lost[best] * count + 1, (1 - lost[best]) * count, 0.9))
    return thresholds[best], dropped[best], dropped[best] - 2 * (1 - dropped[best]) * at_most / (1 - at_most)


def _grow_to_gap(pool: np.ndarray, similarities: np.ndarray) -> Boundary | None:
    """Grow a group from the rows nearest to the queries, and return its boundary if that lies in a gap."""
    per_query = int(np.clip(100 // similarities.shape[1], 1, 10))
    seeds = np.unique(np.argpartition(-similarities, per_query, 0)[:per_query])
    rule = _fit(pool[seeds], pool, 0.1, np.ones(len(seeds)))
    for _ in range(_GROWTH_ROUNDS):
        scores = rule.scores(pool)
        boundary = rule.moved_to(_valley(scores, np.median(scores[seeds])))
        kept = boundary.keeps(pool)
        if min(kept.sum(), (~kept).sum()) < _MIN_ROWS:
            return None
        rule = _fit(pool[kept], pool[~kept], 0.03, np.ones(kept.sum()))
    gap = (scores[kept].mean() - scores[~kept].mean()) / np.sqrt(
        (scores[kept].var() + scores[~kept].var()) / 2
    )
    # A large class is a group of its own too, but its rows are as near to a query as the kept ones are.
    nearness = similarities.max(1)
    is_other_topic = np.median(nearness[~kept]) < np.quantile(nearness[kept], 0.1)
    return boundary if gap >= _MIN_GAP and is_other_topic else None


def _valley(scores: np.ndarray, highest: float) -> float:
    """Return the threshold up to `highest` at which two normal groups fit the scores best.

    This is minimum error thresholding (Kittler and Illingworth, 1986), with one variance for both groups.
    """
    ordered = np.sort(scores).astype(float)
    below = np.arange(1, len(ordered))
    above, sums = len(ordered) - below, ordered.cumsum()
    squares = (ordered**2).sum() - sums[:-1] ** 2 / below - (sums[-1] - sums[:-1]) ** 2 / above
    errors = np.log(squares + 1e-9) / 2 - (below * np.log(below) + above * np.log(above)) / len(ordered)
    is_allowed = (ordered[1:] <= highest) & (below > 0.05 * len(ordered))
    best = np.where(is_allowed, errors, np.inf).argmin()
    return float(ordered[best : best + 2].mean())


def _are_far_from_all(queries: np.ndarray, similarities: np.ndarray) -> bool:
    """Return whether the queries are much nearer to each other than to any row. A few give no such scale."""
    unrelated = similarities.mean()
    to_rows, to_queries = np.median(similarities.max(0)), np.median(_nearest_other(queries))
    is_far = to_rows - unrelated < _MIN_NEARNESS * (to_queries - unrelated)
    return len(queries) >= _MIN_QUERIES_FOR_A_SCALE and bool(is_far)


def _nearest_other(vectors: np.ndarray) -> np.ndarray:
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -1)
    return similarities.max(1)
