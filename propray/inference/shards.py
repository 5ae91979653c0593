"""Tags shards, each of which its worker commits by itself. So a retry is harmless."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from propray.formats import parquet
from propray.metrics.spans import marked
from propray.paths import Place
from propray.records import Record, to_table
from propray.store.files import committing

_TOTALS = "propray.totals"


class Rows(Protocol):
    def __len__(self) -> int: ...

    def read(self) -> list[Record]: ...


@dataclass(frozen=True)
class Shard:
    rows: Rows
    output: Place


class Totals(NamedTuple):
    rows: int
    spans: int
    characters: int
    marked: int
    seconds: float
    tokens: int
    padding: int


@dataclass(frozen=True)
class TagJob:
    model: Place
    precision: str
    token_budget: int | None = None
    silver: bool = False
    columns: Sequence[pa.Field] = ()
    """The input's other columns, in the types that all shards share."""
    trusted: bool = False
    """Whether the model's own code may run."""
    patience: float = 600
    """Seconds that a Ray worker may go without finishing a batch before it counts as hung."""


class ShardTagger:
    """Loads the model once, then tags any number of shards."""

    def __init__(self, job: TagJob, rows: int = 0) -> None:
        """`rows` is about how many this worker will tag."""
        # Imported here, so that a driver which only hands out shards never loads transformers.
        from propray.inference.model import Model

        self._job = job
        self._model = Model(
            job.model, job.precision, token_budget=job.token_budget, expected_rows=rows, trusted=job.trusted
        )
        self._columns = [*job.columns, *(self._model._task.silver_columns if job.silver else ())]

    def __call__(self, shards: Iterable[Shard], beat: Callable[[], None] = lambda: None) -> Iterator[Totals]:
        """Each shard's totals, once it is committed. `beat` is called after every batch."""
        latest = time.perf_counter()

        def commit(shard: Shard, records: list[Record], tokens: tuple[int, int]) -> Totals:
            nonlocal latest
            table = to_table(records, self._columns)
            started, latest = latest, time.perf_counter()
            totals = Totals(
                len(records),
                sum(len(record.spans or ()) for record in records),
                sum(len(record.text) for record in records),
                sum(marked(record.spans or ()) for record in records),
                latest - started,
                *tokens,
            )
            write_shard(table, totals, shard.output, first_wins=True)
            return totals

        return self._model._stream(shards, lambda shard: shard.rows.read(), commit, self._job.silver, beat)


def write_shard(table: pa.Table, totals: Totals, path: Place, *, first_wins: bool) -> None:
    """The totals ride in the footer, so they are committed with the rows."""
    with (
        committing(path, first_wins=first_wins) as draft,
        pq.ParquetWriter(draft, table.schema, compression="zstd") as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata({_TOTALS: json.dumps(totals)})


def read_totals(path: Place) -> Totals:
    return Totals(*json.loads(parquet.footer(path).metadata[_TOTALS.encode()]))
