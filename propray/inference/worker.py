"""Tags shards. Each worker commits its shards by itself, so a retry is harmless."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from propray.inference.blend import Blend
from propray.inference.pipeline import run_pipelined
from propray.inference.shards import Shard, Totals
from propray.models.base import LlmAccess, Work
from propray.models.folder import find_model
from propray.paths import AnyPath
from propray.records import with_schema


@dataclass(frozen=True)
class TagJob:
    """The model and the options with which a worker tags shards."""

    model: AnyPath
    precision: str
    token_budget: int | None = None
    silver: bool = False
    columns: Sequence[pa.Field] | None = ()
    """The input's other columns, in the types that all shards share, or None to take them as they come."""
    trusted: bool = False
    """Whether the model's own code may run."""
    patience: float = 600
    """The seconds that a Ray worker may go without finishing a batch before it counts as hung."""
    blend: Blend | None = None
    llm: LlmAccess | None = None
    """The server to ask, if the model is a language model."""


@dataclass(frozen=True)
class ShardUnderWay:
    shard: Shard
    rows: pa.Table
    started: float
    work: Work
    state: Any
    """The result of the predictor's latest step."""


class ShardTagger:
    """Loads the model once, then tags any number of shards in three steps.

    One thread at a time may `compute`, while any number `prepare` and `commit`.
    """

    def __init__(self, job: TagJob, rows: int = 0, heartbeat: Callable[[], None] = lambda: None) -> None:
        """Load the job's model to tag about `rows` rows. It will call `heartbeat` after each batch."""
        # Imported here, so that a driver which only hands out shards never loads transformers.
        from propray.models.loading import open_predictor
        from propray.models.runtime import Runtime

        self._job, self._heartbeat = job, heartbeat
        runtime = Runtime(job.precision, None, job.token_budget, rows, job.trusted, job.llm)
        self._predictor = open_predictor(find_model(job.model), runtime)
        self._clock_lock, self._counted_until = threading.Lock(), 0.0

    def __call__(self, steps: Iterable[Any]) -> Iterator[Any]:
        """Yield each shard's totals once it is committed, with three shards under way at once.

        A step that is no shard is yielded in its turn.
        """
        return run_pipelined(
            steps,
            lambda step: self.prepare(step) if isinstance(step, Shard) else step,
            lambda step: self.compute(step) if isinstance(step, ShardUnderWay) else step,
            lambda step: self.commit(step) if isinstance(step, ShardUnderWay) else step,
        )

    def prepare(self, shard: Shard) -> ShardUnderWay:
        job, started = self._job, time.perf_counter()
        rows = shard.rows.read()
        rows = rows if job.columns is None else with_schema(rows, job.columns)
        prepared = self._predictor.prepare(job.blend.selected(rows) if job.blend else rows)
        return ShardUnderWay(shard, rows, started, Work(job.silver, self._heartbeat), prepared)

    def compute(self, prepared: ShardUnderWay) -> ShardUnderWay:
        return replace(prepared, state=self._predictor.compute(prepared.state, prepared.work))

    def commit(self, computed: ShardUnderWay) -> Totals:
        tagged, model = self._predictor.finish(computed.state, computed.work), self._predictor.info
        if self._job.blend:
            tagged = self._job.blend.merge(computed.rows, tagged, model)
        # Shards overlap, and each second counts for only one of them.
        with self._clock_lock:
            started, self._counted_until = max(computed.started, self._counted_until), time.perf_counter()
            seconds = self._counted_until - started
        totals = computed.shard.commit(tagged, Totals.of(tagged, model, computed.work, seconds))
        # Arrow keeps what it has freed for each thread apart.
        pa.default_memory_pool().release_unused()
        return totals
