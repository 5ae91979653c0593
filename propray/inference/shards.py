"""A shard: where its rows come from, and the file that receives their predictions and totals."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from propray.formats.annotations.prob_columns import Predictions, gathered_columns
from propray.formats.files import parquet
from propray.models.base import ModelInfo, Work
from propray.outputs.shards import TOTALS_KEY
from propray.paths import AnyPath
from propray.recipe.values import Unit
from propray.record_columns import count_labels, marked_characters
from propray.store.files import atomic_write
from propray.text.units import split_table

_MODEL_COUNTS = ("unrouted", "unlabelled", "dropped_quotes", "unfamiliar", "passed_on")


class Rows(Protocol):
    """The input of a shard, whose length is known without reading it."""

    def __len__(self) -> int: ...

    def read(self) -> pa.Table: ...


@dataclass(frozen=True)
class InMemoryRows:
    """The rows of a shard that is held in memory, which are split into units where they are tagged."""

    table: pa.Table
    unit: Unit = "row"

    def __len__(self) -> int:
        return len(self.table)

    def read(self) -> pa.Table:
        return self.table if self.unit == "row" else split_table(self.table, self.unit)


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
class StoredShard:
    """Tagged rows, or only their predictions, in a Parquet file or in one row group of it."""

    name: str
    file: AnyPath
    predictions: Predictions
    row_group: int | None = None

    def read(self, columns: Collection[str] | None = None) -> pa.Table:
        """Read all columns or these predictions, with each prediction's probabilities as one column."""
        with self.file.open("rb") as raw, pq.ParquetFile(raw) as file:
            names = columns and [
                name for name in file.schema_arrow.names if name.partition(".")[0] in columns
            ]
            groups = range(file.num_row_groups) if self.row_group is None else [self.row_group]
            return gathered_columns(file.read_row_groups(groups, names, use_threads=False), self.predictions)


class Task(Protocol):
    """The work that one worker takes at a time."""

    @property
    def expected_rows(self) -> int: ...

    @property
    def expected_shards(self) -> int: ...

    def steps(self) -> Iterator[Any]:
        """Yield each shard to tag. Anything else is a result that goes to the driver as it is."""


@dataclass(frozen=True)
class Shard:
    """Some rows, and the file that receives their predictions. It is also the task of tagging them."""

    rows: Rows
    output: AnyPath
    expected_shards = 1

    @property
    def expected_rows(self) -> int:
        return len(self.rows)

    def steps(self) -> Iterator["Shard"]:
        yield self

    def commit(self, tagged: pa.Table, totals: "Totals") -> "Totals":
        """Store the tagged rows, and return their totals as they are stored."""
        write_shard(tagged, totals, self.output, first_wins=True)
        return totals


class Totals(NamedTuple):
    """The counts and the time of one tagged shard, or of several. Footers hold them in this order."""

    rows: int = 0
    spans: int = 0
    characters: int = 0
    """The length of the texts, if they have spans."""
    marked: int = 0
    seconds: float = 0
    tokens: int = 0
    padding: int = 0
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
    unfamiliar: int = 0
    """The number of rows that a text classifier finds unlike its gold."""
    text_bytes: int = 0
    input_rows: int = 0
    """The number of input rows that the rows were split from. Zero means one each."""
    shard: str = ""
    """The name that the shard has in an output of `tag`."""
    form: str = ""
    """The digest of the schema that the shard has there."""
    passed_on: int = 0
    """The number of rows that a cascade passed on to its teacher."""

    @classmethod
    def of(cls, tagged: pa.Table, model: ModelInfo, work: Work, seconds: float) -> "Totals":
        spans = [tagged[name] for name in model.span_columns if tagged[name].null_count < len(tagged)]
        labels = Counter[str]()
        for name, prefix in model.label_columns.items():
            labels.update({prefix + label: count for label, count in count_labels(tagged[name]).items()})
        counts: dict[str, Any] = {name: work.counts[name] for name in ("tokens", "padding", *_MODEL_COUNTS)}
        return cls(
            rows=len(tagged),
            spans=sum(len(pc.list_flatten(column)) for column in spans),
            characters=pc.sum(pc.utf8_length(tagged["text"]), min_count=0).as_py() if spans else 0,
            marked=marked_characters(spans),
            seconds=seconds,
            labels=labels,
            long_rows=work.long_rows.total(),
            text_bytes=pc.sum(pc.binary_length(tagged["text"]), min_count=0).as_py(),
        )._replace(**counts)

    @classmethod
    def sum(cls, parts: Collection["Totals"]) -> "Totals":
        """Add up the totals of some shards. The sum has their `form` if they all have the same."""
        labels, forms = Counter[str](), {part.form for part in parts}
        for part in parts:
            labels.update(part.labels)
        numbers = (name for name, default in cls._field_defaults.items() if default == 0)
        sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in numbers}
        return cls(**sums, labels=dict(sorted(labels.items())), form=forms.pop() if len(forms) == 1 else "")

    def summary(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "spans": self.spans,
            "marked": self.marked / max(1, self.characters),
            "labels": self.labels,
            **{name: getattr(self, name) for name in (*_MODEL_COUNTS, "long_rows")},
            "rows_per_worker_second": self.rows / self.seconds if self.seconds else None,
        }


def write_shard(table: pa.Table, totals: Totals, path: AnyPath, *, first_wins: bool) -> None:
    """Write a shard atomically. The totals go in the footer, so they are committed with the rows."""
    metadata = {key: value for key, value in (table.schema.metadata or {}).items() if key != TOTALS_KEY}
    table = table.replace_schema_metadata(metadata)
    with atomic_write(path, first_wins=first_wins) as draft, parquet.writer(draft, table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({TOTALS_KEY: json.dumps(totals)})


def read_totals(path: AnyPath) -> Totals:
    return Totals(*json.loads(parquet.footer(path).metadata[TOTALS_KEY]))
