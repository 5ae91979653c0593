"""Scores the average of any of some classifiers, from the probabilities that their runs stored."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from propray.analysis.study import Cell, Member, stored_predictions
from propray.errors import DataError
from propray.metrics.labels import auc
from propray.recipe.tasks import TASK_INFO
from propray.records import Record
from propray.tasks.classification.decisions import chosen_labels, distinct_spans, merit, with_threshold


class Subsets:
    """For one fold and seed, with a model for each variant."""

    def __init__(self, models: Sequence[tuple[Cell, Member]], split: str) -> None:
        (cell, first), self._split = models[0], split
        self._settings, self._of_spans = (
            first.details["settings"],
            TASK_INFO[first.details["task"]].reads_spans,
        )
        labels = self._settings["labels"]
        self._gold = {own: stored_predictions(cell, None, own) for own in ("dev", split)}
        for other, member in models:
            if member.details["settings"]["labels"] != labels or any(
                stored_predictions(other, None, own) != records for own, records in self._gold.items()
            ):
                raise DataError(
                    f"{cell.name} and {other.name} differ in their labels or their gold, so they cannot be "
                    "averaged. Sweep only keys that leave the data as it is."
                )
        self._tables = {
            own: np.array(
                [self._table(stored_predictions(home, one.entry["name"], own)) for home, one in models]
            )
            for own in self._gold
        }
        wanted = [labels for record in self._gold[split] for labels in self._items(record)]
        unseen = sorted({label for own in wanted for label in own} - set(labels))
        self._truth = np.array([[own[label] for label in (*labels, *unseen)] for own in wanted])

    def score(self, subset: Sequence[int]) -> float:
        """As the method `ensemble` would give it, with a threshold picked on dev where it picks one."""
        tables = {own: table[list(subset)].mean(0) for own, table in self._tables.items()}
        table, settings, truth = tables[self._split], self._settings, self._truth
        if settings["metric"] == "auc":
            table = np.pad(table, ((0, 0), (0, truth.shape[1] - table.shape[1])))
            columns = np.flatnonzero(truth.any(0) & ~truth.all(0))
            if settings["positive"]:
                columns = np.array([settings["labels"].index(settings["positive"])])
            return fmean(auc(table[:, column], truth[:, column] > 0) for column in columns)
        if self._of_spans:
            chosen = (-table).argsort(1, stable=True).argsort(1) < truth.sum(1, keepdims=True)
        else:
            chosen = chosen_labels(table, with_threshold(self._gold["dev"], [tables["dev"]], settings))
        return merit(np.pad(chosen, ((0, 0), (0, truth.shape[1] - chosen.shape[1]))), truth, settings)

    def _items(self, record: Record) -> list[Counter[str]]:
        if not self._of_spans:
            return [Counter(record.classes)]
        found: dict[tuple[int, int], Counter[str]] = {own: Counter() for own in distinct_spans(record)}
        for span in record.spans or ():
            found[span.start, span.end][str(span.label)] += 1
        return list(found.values())

    def _table(self, records: Sequence[Record]) -> list[list[float]]:
        rows = [record.probs for record in records]
        if self._of_spans:
            rows = [
                own
                for one in records
                for own in {(s.start, s.end): s.probs for s in one.spans or ()}.values()
            ]
        return [[(row or {})[label] for label in self._settings["labels"]] for row in rows]
