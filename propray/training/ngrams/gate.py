"""Decides which of a tagger's spans its gate has to let through.

A tagger marks spans in text of any kind. In a corpus that is mostly off-task, most of its spans are such
guesses, and a gate that kept them all would skip little. One span's score says too little, but the mean score
in text with similar words tells the two kinds of text apart.
"""

from dataclasses import replace

import numpy as np

from propray.training.ngrams.features import Counts
from propray.training.ngrams.fitting import TrainingRows, fit
from propray.training.ngrams.job import NgramJob
from propray.training.ngrams.labelled import GOLD, Labelled

_TOP_UNITS = 30
"""The number of units whose mean score stands for the text in which the teacher is surest."""
_MIN_SURE_SCORE = 0.85
_MIN_GAP = 0.2
"""The difference of two mean scores that shows two kinds of text."""


def with_wanted_spans(labelled: Labelled, job: NgramJob) -> tuple[Labelled, float]:
    """Return the rows with the summed scores of the spans to keep, and the share of spans that are not."""
    totals, numbers = labelled.table.T
    is_wanted, silver = numbers > 0, np.flatnonzero(labelled.sources != GOLD)
    if job.recipe.method.cascade.unsure_spans == "skip" and is_wanted[silver].sum() > 4 * _TOP_UNITS:
        folds = labelled.folds(job.recipe.seed)[silver]
        counts = Counts.of(labelled.texts.take(silver))
        is_wanted[silver] = _in_sure_text(counts, totals[silver], numbers[silver], folds, job.recipe.seed)
    fair = numbers * labelled.is_fair
    unsure_share = float(fair[~is_wanted].sum() / max(1, fair.sum()))
    return replace(labelled, table=(totals * is_wanted)[:, None]), unsure_share


def _in_sure_text(
    counts: Counts, totals: np.ndarray, numbers: np.ndarray, folds: np.ndarray, seed: int
) -> np.ndarray:
    """Return whether each unit has spans, and is of the kind of text in which the teacher is sure."""
    from sklearn.isotonic import IsotonicRegression

    marked, is_wanted = np.flatnonzero(numbers), numbers > 0
    means = totals[marked] / numbers[marked]
    # Words first predict the mean score. The units that this finds then teach a sharper ranking.
    rows, targets, weights = marked, means, numbers[marked]
    for _ in range(2):
        training = TrainingRows(
            counts.take(rows), targets[:, None], "sigmoid", weights, folds[rows], None, weights > 0
        )
        ranking = np.nan_to_num(fit(training, seed).held_out[np.isin(rows, marked), 0])
        expected = IsotonicRegression().fit_transform(ranking, means, sample_weight=numbers[marked])
        usual, surest = np.quantile(expected, 0.25), np.sort(expected)[-_TOP_UNITS]
        if surest < _MIN_SURE_SCORE or surest - usual < _MIN_GAP:
            return numbers > 0
        is_wanted[marked] = expected >= (usual + surest) / 2
        rows, targets, weights = np.arange(len(numbers)), is_wanted.astype(np.float32), np.ones_like(numbers)
    return is_wanted
