"""Turns a filter into what an audit needs: a score that ranks the rows, and a question about each."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product

import numpy as np
import pyarrow as pa

from propray.annotate.filtering.condition import Comparison, Condition, Quantity, parse_condition
from propray.audit.design import FOR_A_CLASS, FOR_ACCURACY, Emphasis
from propray.audit.sheet import KEEP, LABEL, LABELS, NO, NO_LABEL, YES
from propray.formats.annotations.prob_columns import Predictions
from propray.metrics.labels import choose_positive_class
from propray.records import CONFIDENCE, RANKING_SCORE

_CLASS_KINDS = ("probs", LABEL, LABELS)


@dataclass(frozen=True)
class Question:
    """A row is kept if it meets all comparisons of any alternative, of which each has one that ranks."""

    alternatives: tuple[tuple[Comparison, ...], ...]
    predictions: Predictions

    @classmethod
    def of(cls, conditions: Sequence[Condition], predictions: Predictions) -> "Question":
        """Join conditions that must all hold."""
        groups = product(*(condition.alternatives for condition in conditions))
        return cls(tuple(tuple(chain(*group)) for group in groups), predictions)

    @property
    def label_column(self) -> str | None:
        """The column of the one classifier that the filter is about, or None if it is about more or less."""
        quantities = [one.quantity for group in self.alternatives for one in group]
        if any(one.kind not in (*_CLASS_KINDS, CONFIDENCE, RANKING_SCORE) for one in quantities):
            return None
        prefixes = {one.column.removesuffix(one.kind) for one in quantities}
        columns = [prefix + kind for prefix in prefixes for kind in (LABEL, LABELS)]
        is_about_classes = all(map(_class_tests, self.alternatives)) or self._is_by_confidence
        present = [column for column in columns if column in self.predictions]
        return present[0] if is_about_classes and len(prefixes) == 1 and present else None

    @property
    def measures_accuracy(self) -> bool:
        """Whether a yes means that the model's label is right, whichever class that is."""
        return self.label_column is not None and self._is_by_confidence

    @property
    def answer_column(self) -> str:
        return self.predictions[self.label_column].kind if self.label_column else KEEP

    @property
    def labels(self) -> list[str]:
        return list(self.predictions[self.label_column].labels) if self.label_column else []

    @property
    def needed_labels(self) -> list[str]:
        """The labels that whoever answers must be able to give."""
        named = [str(one.quantity.label) for group in self.alternatives for one in _class_tests(group)]
        return list(dict.fromkeys(named)) or self.labels

    @property
    def choices(self) -> list[str]:
        if self.answer_column == KEEP:
            return [YES, NO]
        has_rest = len(self.labels) == 2 or {NO_LABEL, "other"} & set(map(str.casefold, self.labels))
        return self.labels if has_rest or self.answer_column == LABELS else [*self.labels, NO_LABEL]

    @property
    def emphasis(self) -> Emphasis:
        return FOR_ACCURACY if self.measures_accuracy else FOR_A_CLASS

    @property
    def condition(self) -> str:
        return " or ".join(" and ".join(map(_written, group)) for group in self.alternatives)

    @property
    def wording(self) -> str:
        return {
            LABEL: f"Which label does the text have? Write {NO_LABEL} if none fits, and nothing if unsure.",
            LABELS: 'Which labels does the text have? Write them as ["a", "b"], or [] if it has none.',
            KEEP: f"Should a filter for {self.condition} keep the text? Write {YES} or {NO}.",
        }[self.answer_column]

    def is_wanted(self, classes: Collection[str]) -> bool:
        """Return whether the filter is meant to keep a row of these classes."""
        return any(
            all((one.quantity.label in classes) == _wants_high(one) for one in _class_tests(group))
            for group in self.alternatives
        )

    def scores(self, table: pa.Table) -> np.ndarray:
        """Return each row's highest score under any alternative whose other comparisons it meets."""
        best = np.full(len(table), -np.inf)
        for ranking, others in map(self._ranking_and_others, self.alternatives):
            scores = ranking.quantity.of(table).astype(np.float64) * (1 if _wants_high(ranking) else -1)
            best = np.fmax(
                best, np.where(Condition((others,)).passes(table), scores, -np.inf) if others else scores
            )
        return best

    def cut_at(self, score: float) -> str:
        """Return the condition that keeps the rows whose score is at least this."""
        groups = []
        for ranking, others in map(self._ranking_and_others, self.alternatives):
            sign, number = (">=", score) if _wants_high(ranking) else ("<=", -score)
            groups.append((Comparison(ranking.quantity, sign, number), *others))
        return Question(tuple(groups), self.predictions).condition

    @property
    def _is_by_confidence(self) -> bool:
        return all(one.quantity.kind == CONFIDENCE for group in self.alternatives for one in group)

    def _ranking_and_others(self, group: tuple[Comparison, ...]) -> tuple[Comparison, tuple[Comparison, ...]]:
        """Take out the comparison with the finest scale. A label's test is ranked by its probability."""
        ranking = min(group, key=lambda one: (_is_label_test(one), one.quantity.kind in ("spans", LABELS)))
        others = tuple(one for one in group if one is not ranking)
        if not _is_label_test(ranking):
            return ranking, others
        column, kind, label = ranking.quantity
        probability = Quantity(column.removesuffix(kind) + "probs", "probs", label)
        return Comparison(probability, ">=" if _wants_high(ranking) else "<=", 0.5), others


def usual_cut(predictions: Predictions, tables: Iterable[pa.Table]) -> Question | None:
    """Return the cut that a model's predictions imply without a filter, or None if they imply none.

    Of two classes, the tables' counts may have to decide which is looked for.
    """
    if LABEL in predictions and len(labels := predictions[LABEL].labels) == 2:
        counts = Counter(dict.fromkeys(labels, 0))
        for table in tables:
            counts.update(dict(one.values() for one in table[LABEL].drop_null().value_counts().to_pylist()))
        condition = f"{LABEL}={choose_positive_class(counts)}"
    elif CONFIDENCE in predictions:
        condition = f"{CONFIDENCE}>=0.5"
    elif list(predictions) == ["spans"]:
        condition = "spans>=1"
    else:
        return None
    return Question.of([parse_condition(condition, predictions)], predictions)


def _is_label_test(comparison: Comparison) -> bool:
    return comparison.quantity.kind in (LABEL, LABELS) and comparison.quantity.label is not None


def _class_tests(group: Sequence[Comparison]) -> list[Comparison]:
    """Return one comparison for each class. Of a band of probabilities, that is the lower limit."""
    tests = (one for one in group if one.quantity.kind in _CLASS_KINDS and one.quantity.label is not None)
    return list({one.quantity.label: one for one in sorted(tests, key=_wants_high)}.values())


def _wants_high(comparison: Comparison) -> bool:
    if comparison.sign in ("=", "==", "!="):
        return (comparison.sign == "!=") == (comparison.number == 0)
    return comparison.sign.startswith(">")


def _written(comparison: Comparison) -> str:
    quantity, sign, number = comparison
    if _is_label_test(comparison):
        return f"{quantity.column}{sign}{quantity.label}"
    return f"{quantity.name}{sign}{float(number) + 0.0!r}".removesuffix(".0")
