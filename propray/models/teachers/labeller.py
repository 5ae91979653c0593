"""The base of predictors that decide on their answers themselves, with none of propray's networks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from propray.errors import ConfigError
from propray.models.base import ModelInfo, Work
from propray.recipe.tasks import SCORE, TASK_INFO
from propray.record_columns import with_columns
from propray.records import SPANS, Span
from propray.tasks.classification.decisions import text_label_columns

Answer = Mapping[str, float] | Sequence[Span] | float | None
"""The probabilities of a text's labels, or its spans, or its score, or None if the text is set aside."""


class Labeller(ABC):
    """A `Predictor` that gives one `Answer` for each row."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.info = ModelInfo.of(description)
        self.finds_spans = TASK_INFO[self.info.task].finds_spans

    @abstractmethod
    def answers(self, rows: pa.Table, work: Work) -> Sequence[Answer]: ...

    def prepare(self, rows: pa.Table) -> pa.Table:
        return rows

    def compute(self, prepared: pa.Table, work: Work) -> tuple[pa.Table, Sequence[Answer]]:
        answers = self.answers(prepared, work)
        work.counts["unlabelled"] += sum(answer is None for answer in answers)
        return prepared, answers

    def finish(self, computed: tuple[pa.Table, Sequence[Any]], work: Work) -> pa.Table:
        rows, answers = computed
        if TASK_INFO[self.info.task].scores_texts:
            return with_columns(rows, {SCORE: pa.array(answers, pa.float64())})
        columns = self._span_columns(answers, work.silver) if self.finds_spans else self._labels(answers)
        return with_columns(rows, columns)

    def score(self, prepared: Any, work: Work) -> NoReturn:
        raise ConfigError("A term list, NLI model or language model cannot be averaged. Use its student.")

    def _labels(self, answers: Sequence[Mapping[str, float] | None]) -> dict[str, pa.Array]:
        names = self.info.settings["labels"]
        table = np.array([[(answer or {}).get(name, 0) for name in names] for answer in answers], float)
        columns = text_label_columns(table.reshape(len(answers), len(names)), self.info.settings)
        answered = pa.array([None if answer is None else row for row, answer in enumerate(answers)], "int64")
        return {name: column.take(answered) for name, column in columns.items()}

    def _span_columns(self, answers: Sequence[Sequence[Span] | None], silver: bool) -> dict[str, pa.Array]:
        is_typed = bool(self.info.settings["labels"])

        def column(with_probs: bool) -> pa.Array:
            def fields(span: Span) -> dict[str, Any]:
                label = span.label if is_typed else None
                probs = {label: 1.0} if label and with_probs else None
                return {"start": span.start, "end": span.end, "label": label, "score": 1.0, "probs": probs}

            return pa.array([None if spans is None else list(map(fields, spans)) for spans in answers], SPANS)

        if not silver:
            return {"spans": column(False)}
        confidence = pa.array([float(spans is not None) for spans in answers], pa.float32())
        return {"spans": column(False), "confidence": confidence, "marginals": column(True)}
