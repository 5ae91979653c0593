"""Tags shards, each of which its worker commits by itself. So a retry is harmless."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from propray.metrics.spans import marked
from propray.records import Record, to_table
from propray.store.files import committing

_SECONDS = "propray.seconds"
_COUNTS = ("spans", "characters", "marked")


class Rows(Protocol):
    def __len__(self) -> int: ...

    def read(self) -> list[Record]: ...


@dataclass(frozen=True)
class Shard:
    rows: Rows
    output: Path


@dataclass(frozen=True)
class TagJob:
    model: Path
    precision: str
    token_budget: int | None = None
    silver: bool = False
    columns: Sequence[pa.Field] = ()
    """The input's other columns, in the types that all shards share."""


class ShardTagger:
    """Loads the model once, then tags any number of shards."""

    def __init__(self, job: TagJob) -> None:
        # Imported here, so that a driver which only hands out shards never loads transformers.
        from propray.inference.model import Model

        self._job = job
        self._model = Model(job.model, job.precision, token_budget=job.token_budget)
        self._columns = [*job.columns, *(self._model._task.silver_columns if job.silver else ())]

    def __call__(self, shard: Shard) -> int:
        """Return the number of rows."""
        if not shard.output.exists():
            started = time.perf_counter()
            records = self._model._predict(shard.rows.read(), silver=self._job.silver)
            table = to_table(records, self._columns)
            counts = (
                sum(len(record.spans or ()) for record in records),
                sum(len(record.text) for record in records),
                sum(marked(record.spans or ()) for record in records),
            )
            # The figures ride in the footer, so they are committed with the rows and survive a resume.
            footer = {f"propray.{name}": str(count) for name, count in zip(_COUNTS, counts, strict=True)}
            with (
                committing(shard.output, first_wins=True) as draft,
                pq.ParquetWriter(draft, table.schema) as writer,
            ):
                writer.write_table(table)
                writer.add_key_value_metadata({**footer, _SECONDS: str(time.perf_counter() - started)})
        return len(shard.rows)


def summarise(files: Sequence[Path]) -> dict[str, float]:
    """Totals over committed shards, whichever run tagged them."""
    footers = [pq.read_metadata(file) for file in files]
    rows = sum(footer.num_rows for footer in footers)
    spans, characters, inside = (
        sum(int(footer.metadata[f"propray.{name}".encode()]) for footer in footers) for name in _COUNTS
    )
    seconds = sum(float(footer.metadata[_SECONDS.encode()]) for footer in footers)
    return {
        "rows": rows,
        "spans": spans,
        "marked": inside / max(1, characters),
        "rows_per_worker_second": rows / seconds if seconds else 0.0,
    }
