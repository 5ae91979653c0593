"""Scores the average of any subset of models, from the probabilities or scores that their runs stored."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from propray.analysis.study import Cell, Member, stored_predictions
from propray.errors import DataError
from propray.metrics.labels import auc
from propray.metrics.scores import scores_of, spearman
from propray.recipe.tasks import TASK_INFO
from propray.records import Record
from propray.tasks.classification.decisions import (
    chosen_labels,
    decision_score,
    with_threshold,
)

_BLOCKS = 10


def _shared_gold(models: Sequence[tuple[Cell, Member]], split: str) -> list[Record]:
    """Return the gold on which all the models were scored, and refuse models that cannot be averaged."""
    (cell, first), *others = models
    gold, labels = stored_predictions(cell, None, split), first.details["settings"]["labels"]
    for other_cell, member in others:
        if (
            member.details["settings"]["labels"] != labels
            or stored_predictions(other_cell, None, split) != gold
        ):
            raise DataError(
                f"{cell.name} and {other_cell.name} differ in their labels or their gold, so they cannot "
                "be averaged. Sweep only keys that leave the data as it is."
            )
    return gold


def _rows_to_score(documents: Sequence[str]) -> list[np.ndarray]:
    """Return a mask of all the items, and for the jackknife one without each block of their documents."""
    numbers = np.unique(documents, return_inverse=True)[1]
    masks = [numbers % _BLOCKS != block for block in range(-1, min(_BLOCKS, numbers.max() + 1))]
    # A single document cannot be left out.
    return [mask if mask.any() else ~mask for mask in masks]


class RegressionSubsetScorer:
    """A scorer of averaged regression models. It uses Spearman's correlation, whatever the run's metric."""

    def __init__(self, models: Sequence[tuple[Cell, Member]], split: str) -> None:
        gold = _shared_gold(models, split)
        self._truth, self._rows = scores_of(gold), _rows_to_score([record.doc_id for record in gold])
        self._table = np.array(
            [scores_of(stored_predictions(cell, member.entry["name"], split)) for cell, member in models]
        )

    def scores(self, subset: Sequence[int]) -> list[float]:
        predicted = self._table[list(subset)].mean(0)
        return [spearman(predicted[rows], self._truth[rows]) or 0 for rows in self._rows]


class SubsetScorer:
    """A scorer of ensembles for one fold and seed. `models` holds one model for each variant."""

    def __init__(self, models: Sequence[tuple[Cell, Member]], split: str) -> None:
        cell, first = models[0]
        self._split = split
        self._settings = first.details["settings"]
        self._classifies_spans = TASK_INFO[first.details["task"]].reads_spans
        labels = self._settings["labels"]
        self._tunes_threshold = cell.picked_on_dev
        split_names = ("dev", split) if self._tunes_threshold else (split,)
        self._gold = {split_name: _shared_gold(models, split_name) for split_name in split_names}
        self._tables = {
            split_name: np.array(
                [
                    self._probabilities(stored_predictions(model_cell, member.entry["name"], split_name))
                    for model_cell, member in models
                ]
            )
            for split_name in self._gold
        }
        self._dev_truth = np.array(
            [[label in record.classes for label in labels] for record in self._gold.get("dev", ())]
        )
        items = [(one.doc_id, counts) for one in self._gold[split] for counts in self._gold_label_counts(one)]
        documents, gold_counts = zip(*items, strict=True)
        self._rows = _rows_to_score(documents)
        unseen = sorted({label for counts in gold_counts for label in counts} - set(labels))
        self._truth = np.array([[counts[label] for label in (*labels, *unseen)] for counts in gold_counts])

    def scores(self, subset: Sequence[int]) -> list[float]:
        """Score the average of the models at the indices in `subset`, and again without each block of rows.

        The first is the score that the method `ensemble` would get, with a threshold picked on dev where
        that method picks one.
        """
        tables = {split: table[list(subset)].mean(0) for split, table in self._tables.items()}
        table, settings, truth = tables[self._split], self._settings, self._truth
        unseen = ((0, 0), (0, truth.shape[1] - table.shape[1]))
        if settings["metric"] == "auc":
            return [self._auc(np.pad(table[rows], unseen), truth[rows]) for rows in self._rows]
        if self._classifies_spans:
            # A span that the gold lists k times gets its k most probable labels.
            chosen = (-table).argsort(1, stable=True).argsort(1) < truth.sum(1, keepdims=True)
        else:
            if self._tunes_threshold:
                settings = with_threshold(self._dev_truth, tables["dev"], settings)
            chosen = chosen_labels(table, settings)
        chosen = np.pad(chosen, unseen)
        return [decision_score(chosen[rows], truth[rows], settings) for rows in self._rows]

    def _auc(self, table: np.ndarray, truth: np.ndarray) -> float:
        """Return the mean AUC of the labels that count, or that of a guess if the rows hold one class."""
        columns = np.flatnonzero(truth.any(0) & ~truth.all(0))
        if positive := self._settings["positive"]:
            columns = columns[columns == self._settings["labels"].index(positive)]
        return fmean([auc(table[:, column], truth[:, column] > 0) for column in columns] or [0.5])

    def _gold_label_counts(self, record: Record) -> list[Counter[str]]:
        """Count the gold labels of each classified item: the whole text, or each distinct span."""
        if not self._classifies_spans:
            return [Counter(record.classes)]
        counts: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        for span in record.spans or ():
            counts[span.start, span.end][str(span.label)] += 1
        return list(counts.values())

    def _probabilities(self, records: Sequence[Record]) -> list[list[float]]:
        """Return the predicted probabilities as (items, labels), with one item per text or distinct span."""
        rows = [record.probs for record in records]
        if self._classifies_spans:
            rows = [
                probs
                for record in records
                for probs in {(span.start, span.end): span.probs for span in record.spans or ()}.values()
            ]
        return [[(row or {})[label] for label in self._settings["labels"]] for row in rows]
