"""Spends the requests to a language model in rounds, on the rows of the pool that teach most.

Between rounds, logistic regression on frozen embeddings stands in for the student. Rows are then chosen as
`export review` chooses them for people.
"""

import functools
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from propray import progress
from propray.backends.base import Backend, Resources
from propray.controller.plan.described_teacher import DescribedTeacher
from propray.controller.plan.iteration import Iteration
from propray.errors import counted
from propray.models.base import LlmAccess
from propray.models.teachers.response_cache import ANSWERS
from propray.paths import AnyPath, to_path
from propray.pool.judging import Encoder
from propray.pool.pool import Pool
from propray.records import Record, from_table
from propray.selection.candidates import Candidate
from propray.selection.uncertainty import uncertainty_of
from propray.store.stages import Stage

_CANDIDATES_PER_REQUEST = 5
_INVERSE_REGULARIZATION = 5


@dataclass(frozen=True)
class RequestRounds:
    """The choice of `requests` rows of the pool, which become the silver."""

    teacher: DescribedTeacher
    planned: Iteration
    requests: int
    rounds: int

    @classmethod
    def of(
        cls, teacher: DescribedTeacher | None, planned: Iteration, requests: int | None
    ) -> "RequestRounds | None":
        """Return the rounds that the recipe asks for, or None if its silver is a plain sample."""
        if not (teacher and (llm := teacher.keys.llm) and teacher.prompt and requests):
            return None
        is_suitable = teacher.prompt.question == "label" and planned.recipe.method.iterations == 1
        return cls(teacher, planned, requests, llm.rounds) if is_suitable and llm.rounds > 1 else None

    @property
    def candidates(self) -> int:
        """The number of the pool's rows among which to choose."""
        return _CANDIDATES_PER_REQUEST * self.requests

    def run(self, pool: Pool, scored: Sequence[Record], backend: Backend) -> Pool:
        """Ask about the rows, and return the pool of them. The `scored` gold will need requests too."""
        if len(pool) > self.requests:
            self._stage(pool).ensure(functools.partial(self._choose, pool, scored, backend))
        return self.stored(pool) or pool

    def stored(self, pool: Pool) -> Pool | None:
        """Return the pool of the chosen rows, if the store holds the choice."""
        if not (stage := self._stage(pool)).done:
            return None
        return replace(pool, prepared=stage.output, stages=[*pool.stages, stage.folder], **stage.summary)

    def _stage(self, pool: Pool) -> Stage:
        rows = pool.digest(0, min(len(pool), self.candidates))
        inputs = rows, self.teacher.digest(self.planned), self.planned.encoder_digest
        return Stage.at(to_path(self.planned.recipe.store), "select", 1, inputs, self.requests, self.rounds)

    def _choose(
        self, pool: Pool, scored: Sequence[Record], backend: Backend, output: AnyPath
    ) -> dict[str, Any]:
        recipe, cache = self.planned.recipe, self.teacher.response_cache(self.planned.recipe)
        assert cache is not None
        records = from_table(pool.rows(0, min(len(pool), self.candidates)).read())
        # Answers that are paid for come first, so a killed or an enlarged run loses none.
        is_paid = [all(map(cache.has_answer, self.teacher.texts_to_ask([one], recipe))) for one in records]
        order = np.argsort(np.logical_not(is_paid), kind="stable").tolist()
        self.teacher.check_loaded_file(cache)
        cache.check_room_for(
            self.teacher.texts_to_ask([*scored, *(records[row] for row in order[: self.requests])], recipe)
        )

        progress.note(
            f"Asking about {counted(self.requests, 'row')} of {len(records):,}, in {self.rounds} rounds."
        )
        encoder = Encoder(recipe.model.encoder, recipe.model.revision, recipe.tag.precision)
        texts = pa.array([record.text for record in records])
        vectors = backend.call(functools.partial(encoder.embed, texts), Resources.of(recipe.tag))
        per_round = math.ceil(self.requests / self.rounds)
        chosen = order[: min(self.requests, max(per_round, sum(is_paid)))]
        with tempfile.TemporaryDirectory(prefix="propray-") as folder:
            model = self._open_teacher(Path(folder))
            labels: list[str | None] = []
            while len(chosen) < self.requests:
                labels += [
                    one.label for one in model.predict([records[row] for row in chosen[len(labels) :]])
                ]
                count = min(per_round, self.requests - len(chosen))
                chosen += next_rows(records, vectors, dict(zip(chosen, labels, strict=True)), count)
        subset = pool.subset(np.sort(chosen), output)
        return {"sizes": subset.sizes, "digests": subset.digests}

    def _open_teacher(self, folder: Path) -> Any:
        from propray.inference.model import Model

        llm, store = self.teacher.keys.llm, to_path(self.planned.recipe.store)
        assert llm is not None
        self.teacher.write(self.planned, folder)
        return Model(folder, llm=LlmAccess(llm.endpoint, store / ANSWERS))


def next_rows(
    records: Sequence[Record], vectors: np.ndarray, labels: dict[int, str | None], count: int
) -> list[int]:
    """Return the `count` rows to ask about next, given the `labels` of the rows that were asked about.

    Until two classes have been seen, the rows come in the pool's random order.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    from propray.selection.diversity import choose_varied

    answered = {row: label for row, label in labels.items() if label is not None}
    unasked = [row for row in range(len(records)) if row not in labels]
    if len(set(answered.values())) < 2:
        return unasked[:count]
    directions = normalize(vectors - vectors.mean(0))
    model = LogisticRegression(C=_INVERSE_REGULARIZATION, max_iter=1000)
    model.fit(directions[list(answered)], list(answered.values()))
    candidates, names = [], model.classes_.tolist()
    for row, probs in zip(unasked, model.predict_proba(directions[unasked]).tolist(), strict=True):
        # The text is the row's number, by which its embedding is looked up.
        by_name = dict(zip(names, probs, strict=True))
        record = replace(
            records[row], text=str(row), label=max(names, key=by_name.__getitem__), probs=by_name
        )
        if uncertainty := uncertainty_of(record):
            candidates.append(Candidate(record, uncertainty))
    chosen = choose_varied(candidates, count, lambda rows: directions[rows.cast(pa.int64()).to_numpy()])
    return [int(candidate.record.text) for candidate in chosen]
