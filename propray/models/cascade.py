"""A cascade: the fast student answers where it is sure, and its teacher elsewhere. It imports no torch.

The student runs in `prepare`, on the host's threads, so the teacher's device gets only what is passed on.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from propray.arrays import bounds_of, row_of_each
from propray.errors import ConfigError
from propray.models.base import Predictor, Work
from propray.models.ngrams import Answers, NgramModel
from propray.recipe.tasks import TASK_INFO
from propray.record_columns import probs_from_arrow, probs_to_struct, with_columns
from propray.records import ANSWERED_BY, CONFIDENCE
from propray.tasks.classification.decisions import text_label_columns
from propray.text.units import units

_ANSWERERS = pa.array(["student", "teacher"])


def uncertainties(answers: Answers, settings: Mapping[str, Any]) -> np.ndarray:
    """Return how unsure the student is of each text, from 0 to 1.

    It is sure of a text whose probabilities lie far from a change of answer, and of one that is off-task.
    """
    table = answers.table.astype(float).clip(1e-9, 1 - 1e-9)
    if settings["independent"] or settings["positive"]:
        threshold = settings["operating_point"]["threshold"]
        if not settings["independent"]:
            table = table[:, [settings["labels"].index(settings["positive"])]]
        odds = table / (1 - table) * (1 - threshold) / threshold
        sureness = (np.maximum(odds, 1) / (1 + odds)).prod(1)
    else:
        second, best = np.partition(table, -2, 1)[:, -2:].T
        sureness = best / (best + second)
    return 1 - np.maximum(answers.on_task * sureness, 1 - answers.on_task)


class _Split(NamedTuple):
    rows: pa.Table
    answers: Answers | None
    """The student's answers to all rows. A gate gives none."""
    passed: np.ndarray
    """The indices of the rows that the teacher gets."""
    teachers: Any
    """The result of the teacher's latest step."""


class Cascade:
    """A predictor that passes the rows on to the teacher whose uncertainty reaches the `threshold`.

    Before a tagger the student is a gate, and its uncertainty is the probability that a unit has a span.
    """

    def __init__(self, student: NgramModel, teacher: Predictor, threshold: float) -> None:
        self._student, self._teacher, self._threshold = student, teacher, threshold
        self.info = teacher.info

    def prepare(self, rows: pa.Table) -> _Split:
        if TASK_INFO[self.info.task].finds_spans:
            passed, texts = self._through_gate(rows)
            gated = with_columns(rows.take(passed), {"text": pa.array(texts, rows.field("text").type)})
            return _Split(rows, None, passed, self._teacher.prepare(gated))
        answers = self._student.answers(rows["text"])
        passed = np.flatnonzero(uncertainties(answers, self._student.info.settings) >= self._threshold)
        return _Split(rows, answers, passed, self._teacher.prepare(rows.take(passed)))

    def compute(self, prepared: _Split, work: Work) -> _Split:
        work.counts["passed_on"] += len(prepared.passed)
        work.heartbeat()
        return prepared._replace(teachers=self._teacher.compute(prepared.teachers, work))

    def finish(self, computed: _Split, work: Work) -> pa.Table:
        rows, answers, passed, teachers = computed
        taught, is_passed = self._teacher.finish(teachers, work), np.zeros(len(rows), bool)
        is_passed[passed] = True
        if answers:
            own, columns = self._labels(answers.take(~is_passed), taught, work)
        else:
            own, columns = _without_spans(taught, len(rows) - len(passed), work.silver)
        order = np.argsort(np.argsort(is_passed, kind="stable"))
        merged = {name: pa.concat_arrays([own[name], columns[name]]).take(order) for name in own}
        return with_columns(rows, {**merged, ANSWERED_BY: _ANSWERERS.take(is_passed.astype(np.int8))})

    def score(self, prepared: Any, work: Work) -> NoReturn:
        raise ConfigError("A cascade has no one score for each row. Name its student or its teacher.")

    def _labels(self, answers: Answers, taught: pa.Table, work: Work) -> tuple[Any, Any]:
        """Return the student's columns and the teacher's, with the probabilities in one form."""
        settings = self._student.info.settings
        work.count_unfamiliar(answers.familiarity)
        own = text_label_columns(answers.table, settings, answers.familiarity, as_struct=True)
        columns = {name: taught[name].combine_chunks() for name in own}
        table = probs_from_arrow(columns["probs"], settings["labels"])
        is_set_aside = np.asarray(columns["probs"].is_null())
        return own, columns | {"probs": probs_to_struct(table, settings["labels"], is_set_aside)}

    def _through_gate(self, rows: pa.Table) -> tuple[np.ndarray, list[str]]:
        """Return the rows with a unit that passes, and their texts with line breaks over the other units.

        So offsets stay as they are, and no two units run together.
        """
        texts, unit = rows["text"].to_pylist(), self._student.info.settings["unit"]
        ranges = list(map(units, texts, [unit] * len(texts), rows["lang"].to_pylist()))
        pieces = [text[start:end] for text, own in zip(texts, ranges, strict=True) for start, end in own]
        passes = self._student.answers(pa.array(pieces, pa.string())).table[:, 0] >= self._threshold
        bounds = bounds_of(list(map(len, ranges)))
        passed, gated = np.unique(row_of_each(bounds)[passes]), []
        for row in passed.tolist():
            parts, position = [], 0
            for start, end in compress(ranges[row], passes[bounds[row] : bounds[row + 1]]):
                # Units that both pass keep what lies between them, across which spans may be joined.
                between = texts[row][position:start]
                parts += [between if between.isspace() else "\n" * len(between), texts[row][start:end]]
                position = end
            gated.append("".join(parts))
        return passed, gated


def _without_spans(taught: pa.Table, count: int, silver: bool) -> tuple[Any, Any]:
    """Return a tagger's columns for this many rows in which it finds nothing, and those of `taught`."""
    values: dict[str, Any] = {"spans": [], "marginals": [], CONFIDENCE: 1.0} if silver else {"spans": []}
    own = {name: pa.array([value] * count, taught.field(name).type) for name, value in values.items()}
    return own, {name: taught[name].combine_chunks() for name in own}
