"""Fits a table to labelled texts, and predicts each text with a copy that did not learn from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from propray.text.ngrams import Table
from propray.training.ngrams.features import Counts, Features
from propray.training.ngrams.linear import Link, Problem, outputs
from propray.training.ngrams.word_vectors import WordVectors

FOLDS = 5
NEVER_HELD_OUT = -1
_USUAL_PENALTY = 0.03
_MIN_ROWS_TO_CHOOSE = 30
_OFF_TASK_WEIGHT = 0.05
"""What the label of an off-task text counts for. It means little, but would take most of the weights."""
_MADE_UP_SHARE = 0.1


@dataclass(frozen=True)
class TrainingRows:
    counts: Counts
    targets: np.ndarray
    """The probabilities or the standardised score, as (rows, outputs)."""
    link: Link
    weights: np.ndarray
    folds: np.ndarray
    """The fold in which each row is held out, or `NEVER_HELD_OUT`."""
    familiarity: np.ndarray | None
    """The probability that each row is on-task, which becomes a last output. A model may go without."""
    has_answer: np.ndarray
    """Whether each row has targets. The others teach only their familiarity."""
    word_vectors: WordVectors | None = None


class Fitted(NamedTuple):
    table: Table
    held_out: np.ndarray
    """The outputs of each row from a copy that did not learn from it, or NaN."""
    penalty: float
    loss: float
    """The mean loss on the training rows."""


def fit(rows: TrainingRows, seed: int, *, cross_validate: bool = True) -> Fitted:
    """Choose the penalties on the first fold, predict every fold, and then fit all rows.

    Without `cross_validate`, the first fold's copy is the result, which takes half the time.
    """
    width = rows.targets.shape[1] + (rows.familiarity is not None)
    held_out = np.full((len(rows.folds), width), np.nan, np.float32)
    penalties, vectors = (
        [_USUAL_PENALTY] * 2,
        rows.word_vectors and rows.word_vectors.weighted_for(rows.counts),
    )
    sums = vectors.sums(rows.counts) if vectors else held_out[:, :0]
    folds = [fold for fold in range(FOLDS) if 0 < (rows.folds == fold).sum() < len(rows.folds)]
    for fold in [*folds, FOLDS]:
        seen, unseen = np.flatnonzero(rows.folds != fold), np.flatnonzero(rows.folds == fold)
        counts, rng = rows.counts.take(seen), np.random.default_rng(seed)
        features, heads = Features(counts, width), []
        problems = list(_problems(rows, seen, counts, sums[seen], features, rng))
        if folds and fold == folds[0] and len(unseen) >= _MIN_ROWS_TO_CHOOSE:
            tests = _problems(rows, unseen, rows.counts.take(unseen), sums[unseen], features, None)
            for number, (problem, test) in enumerate(zip(problems, tests, strict=True)):
                penalties[number], parameters = problem.fit_best(test)
                heads.append(parameters)
        else:
            heads = [
                problem.fit_gradually(penalty) for problem, penalty in zip(problems, penalties, strict=False)
            ]
        # The familiarity has no weights for the word vectors, which made-up rows lack.
        parameters = np.hstack(
            [heads[0], *(np.insert(head, [-1] * sums.shape[1], 0, 0) for head in heads[1:])]
        )
        held_out[unseen] = outputs(features.matrix(rows.counts.take(unseen)), parameters, sums[unseen])
        if not cross_validate:
            break
    loss = problems[0].loss(heads[0])[0] / max(1e-9, float(problems[0].weights.sum()))
    of_features, of_vectors = np.split(parameters[:-1], [problems[0].matrix.shape[1]])
    table = features.table(of_features, parameters[-1])
    return Fitted(vectors.added_to(table, of_vectors) if vectors else table, held_out, penalties[0], loss)


def _problems(
    rows: TrainingRows,
    chosen: np.ndarray,
    counts: Counts,
    sums: np.ndarray,
    features: Features,
    rng: np.random.Generator | None,
) -> Iterator[Problem]:
    """Yield the problem of the targets, and that of the familiarity. Only training rows come with an `rng`.

    A pool that is all on-task shows no other text, so the familiarity also learns from made-up rows.
    """
    matrix, weights = features.matrix(counts, training=bool(rng)), rows.weights[chosen]
    if rows.familiarity is None:
        yield Problem(matrix, rows.targets[chosen], weights * rows.has_answer[chosen], rows.link, sums)
        return
    familiarity = rows.familiarity[chosen]
    label_weights = weights * rows.has_answer[chosen] * np.maximum(familiarity, _OFF_TASK_WEIGHT)
    yield Problem(matrix, rows.targets[chosen], label_weights, rows.link, sums)
    if rng:
        sample = np.flatnonzero(rng.random(len(chosen)) < _MADE_UP_SHARE)
        matrix = sparse.vstack([matrix, features.estranged(counts.take(sample), rng)], "csr")
        zeros = np.zeros(len(sample), np.float32)
        familiarity, weights = np.r_[familiarity, zeros], np.r_[weights, zeros + 1]
    yield Problem(matrix, familiarity[:, None], weights, "sigmoid")
