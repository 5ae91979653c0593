"""Tags shards. Each worker commits its shards by itself, so a retry is harmless."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from propray.formats import parquet
from propray.metrics.spans import marked
from propray.models.folder import find_model
from propray.paths import AnyPath
from propray.recipe.values import matches_language
from propray.records import Record, to_table
from propray.store.files import atomic_write

if TYPE_CHECKING:
    from propray.tasks.base import Task

_TOTALS_KEY = "propray.totals"


class Rows(Protocol):
    """The input of a shard, whose length is known without reading it."""

    def __len__(self) -> int: ...

    def read(self) -> list[Record]: ...


@dataclass(frozen=True)
class InMemoryRows:
    """The rows of a shard that is held in memory."""

    records: list[Record]

    def __len__(self) -> int:
        return len(self.records)

    def read(self) -> list[Record]:
        return self.records


@dataclass(frozen=True)
class TaggedRows:
    """The output of an earlier shard."""

    path: AnyPath
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self) -> list[Record]:
        return parquet.records(self.path)


@dataclass(frozen=True)
class Blend:
    """A weighted average of new predictions with the `probs` that the rows already have."""

    weight: float
    languages: Sequence[str]
    """The languages to blend, or all if it is empty. Rows of other languages stay as they are."""

    def applies_to(self, record: Record) -> bool:
        return matches_language(record.lang, self.languages)

    def merge(self, rows: list[Record], predicted: list[Record], task: "Task") -> list[Record]:
        """Return all `rows`, blended with `predicted`, which has a record for each that this applies to."""

        def table(record: Record) -> np.ndarray:
            return np.array([[(record.probs or {})[name] for name in task.settings["labels"]]])

        selected = list(filter(self.applies_to, rows))
        pairs = zip(selected, predicted, strict=True)
        tables = [(1 - self.weight) * table(old) + self.weight * table(new) for old, new in pairs]
        blended = iter(task.decode(task.scores_from(selected, tables)))
        return [next(blended) if self.applies_to(row) else row for row in rows]


@dataclass(frozen=True)
class Shard:
    """A unit of tagging work: some rows, and the file that receives their predictions."""

    rows: Rows
    output: AnyPath


class Totals(NamedTuple):
    """The counts and the time of one tagged shard."""

    rows: int
    spans: int
    characters: int
    marked: int
    seconds: float
    tokens: int
    padding: int
    labels: Mapping[str, int] = {}
    """The number of spans or texts that got each label."""
    unrouted: int = 0
    """The number of rows whose language an ensemble has no weights for."""


@dataclass(frozen=True)
class TagJob:
    """The model and the options with which a worker tags shards."""

    model: AnyPath
    precision: str
    token_budget: int | None = None
    silver: bool = False
    columns: Sequence[pa.Field] = ()
    """The input's other columns, in the types that all shards share."""
    trusted: bool = False
    """Whether the model's own code may run."""
    patience: float = 600
    """The seconds that a Ray worker may go without finishing a batch before it counts as hung."""
    blend: Blend | None = None


class ShardTagger:
    """Loads the model once, then tags any number of shards."""

    def __init__(self, job: TagJob, rows: int = 0) -> None:
        """Load the job's model. `rows` is about how many rows this worker will tag."""
        # Imported here, so that a driver which only hands out shards never loads transformers.
        from propray.models.loading import open_predictor
        from propray.models.runtime import Runtime

        self._job = job
        runtime = Runtime.of(job.precision, None, job.token_budget, rows, job.trusted)
        self._predictor = open_predictor(find_model(job.model), runtime)
        self._columns = [*job.columns, *self._predictor.columns(job.silver)]

    def __call__(
        self, shards: Iterable[Shard], heartbeat: Callable[[], None] = lambda: None
    ) -> Iterator[Totals]:
        """Yield each shard's totals once it is committed. `heartbeat` is called after every batch."""
        from propray.inference.pipeline import stream

        latest = time.perf_counter()
        blend, task = self._job.blend, self._predictor.task

        def read(shard: Shard) -> list[Record]:
            return [record for record in shard.rows.read() if not blend or blend.applies_to(record)]

        def commit(shard: Shard, records: list[Record], work: Counter[str]) -> Totals:
            nonlocal latest
            if blend:
                records = blend.merge(shard.rows.read(), records, task)
            table = to_table(records, self._columns)
            started, latest = latest, time.perf_counter()
            totals = Totals(
                len(records),
                sum(len(record.spans or ()) for record in records),
                sum(len(record.text) for record in records),
                sum(marked(record.spans or ()) for record in records),
                latest - started,
                work["tokens"],
                work["padding"],
                Counter(label for record in records for label in task.labels_of(record)),
                work["unrouted"],
            )
            write_shard(table, totals, shard.output, first_wins=True)
            return totals

        return stream(self._predictor, shards, read, commit, self._job.silver, heartbeat)


def write_shard(table: pa.Table, totals: Totals, path: AnyPath, *, first_wins: bool) -> None:
    """Write a shard atomically. The totals go in the footer, so they are committed with the rows."""
    with (
        atomic_write(path, first_wins=first_wins) as draft,
        pq.ParquetWriter(draft, table.schema, compression="zstd") as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata({_TOTALS_KEY: json.dumps(totals)})


def read_totals(path: AnyPath) -> Totals:
    return Totals(*json.loads(parquet.footer(path).metadata[_TOTALS_KEY.encode()]))
