"""A shard: where its rows come from, and the file that receives their predictions and totals."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propray.formats import parquet
from propray.models.base import ModelInfo, Work
from propray.paths import AnyPath
from propray.record_columns import count_labels, marked_characters
from propray.store.files import atomic_write

_TOTALS_KEY = "propray.totals"


class Rows(Protocol):
    """The input of a shard, whose length is known without reading it."""

    def __len__(self) -> int: ...

    def read(self) -> pa.Table: ...


@dataclass(frozen=True)
class InMemoryRows:
    """The rows of a shard that is held in memory."""

    table: pa.Table

    def __len__(self) -> int:
        return len(self.table)

    def read(self) -> pa.Table:
        return self.table


@dataclass(frozen=True)
class TaggedRows:
    """The output of an earlier shard."""

    path: AnyPath
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self) -> pa.Table:
        return parquet.table(self.path)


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
    unlabelled: int = 0
    """The number of rows with no prediction: no term occurs in them, or no answer could be used."""
    dropped_quotes: int = 0
    """The number of a language model's quotes that are not in their text, or have an unlisted label."""
    long_rows: int = 0
    """The number of rows that a classifier or a regression model could not read in one window."""

    @classmethod
    def of(cls, tagged: pa.Table, model: ModelInfo, work: Work, seconds: float) -> "Totals":
        spans, labels = [tagged[name] for name in model.span_columns], Counter[str]()
        for name, prefix in model.label_columns.items():
            labels.update({prefix + label: count for label, count in count_labels(tagged[name]).items()})
        return cls(
            len(tagged),
            sum(len(pc.list_flatten(column)) for column in spans),
            pc.sum(pc.utf8_length(tagged["text"]), min_count=0).as_py(),
            marked_characters(spans),
            seconds,
            work.counts["tokens"],
            work.counts["padding"],
            labels,
            **{name: work.counts[name] for name in ("unrouted", "unlabelled", "dropped_quotes")},
            long_rows=work.long_rows.total(),
        )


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
