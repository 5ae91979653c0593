"""Defines the record type that gold, unlabelled text, silver and predictions share, in Python and Arrow."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import pyarrow as pa

from propray import notebook
from propray.errors import DataError

FORMAT = 2

PROBS = pa.map_(pa.string(), pa.float32())
SPANS = pa.list_(
    pa.struct(
        [
            ("start", pa.int32()),
            ("end", pa.int32()),
            ("label", pa.string()),
            ("score", pa.float32()),
            ("probs", PROBS),
        ]
    )
)
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("doc_id", pa.string()),
        ("offset", pa.int64()),
        ("text", pa.string()),
        ("lang", pa.string()),
        ("label", pa.string()),
        ("labels", pa.list_(pa.string())),
        ("probs", PROBS),
        ("spans", SPANS),
    ],
    metadata={"propray.format": str(FORMAT)},
)
FIELDS: tuple[str, ...] = tuple(SCHEMA.names)
_SPAN_FIELDS = tuple(SPANS.value_type.names)
RANKING_SCORE = "ranking_score"
"""The name of the column for a post-processed score, which ranks rows but is not a probability."""
SCORE_DIGITS = 6
"""The decimal places of a tagger's scores."""
ANSWERED_BY = "answered_by"
"""The name of the column that says whether a cascade's `student` or its `teacher` gave the answer."""
CONFIDENCE = "confidence"
"""The name of the column for the probability that a text classifier's answer is right."""

_HOLDS_JSON = {b"propray.encoding": b"json"}

SHARD_ROWS = 2000
SHARD_CHARACTERS = 300_000
SHARD_BYTES = 4_000_000
"""The limit on the size of a shard's other columns."""
GPU_SHARD_SCALE = 8
"""A GPU gets shards of so many times the rows and characters, which keeps it busy for about a second."""


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `text[start:end]` of a record, counted in code points."""

    start: int
    end: int
    label: str | None = None
    score: float | None = None
    probs: Mapping[str, float] | None = None
    text: str | None = field(default=None, compare=False)
    """The characters themselves. It is None until the span is part of a record that has its text."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name in _SPAN_FIELDS if (value := getattr(self, name)) is not None}

    def _quoting(self, text: str) -> "Span":
        """Return this span as part of `text`. It is copied, since other records may share it."""
        quote = text[self.start : self.end] if text else None
        return (
            self
            if quote == self.text
            else Span(self.start, self.end, self.label, self.score, self.probs, quote)
        )


@dataclass(frozen=True, slots=True)
class Record:
    """A text with its metadata and its annotations.

    `spans=None` means "not annotated" and `()` means "annotated, nothing found". `offset` is where the text
    starts in the document `doc_id`, which defaults to `id`. `columns` holds the user's other columns.
    """

    id: str
    text: str
    doc_id: str = ""
    offset: int = 0
    lang: str | None = None
    label: str | None = None
    labels: Sequence[str] | None = None
    probs: Mapping[str, float] | None = None
    spans: Sequence[Span] | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.doc_id:
            object.__setattr__(self, "doc_id", self.id)
        if self.spans is not None:
            object.__setattr__(self, "spans", tuple(span._quoting(self.text) for span in self.spans))
        if self.labels is not None:
            object.__setattr__(self, "labels", tuple(self.labels))

    @property
    def classes(self) -> Sequence[str]:
        """The labels of the whole text as a sequence, whether they are stored in `label` or in `labels`."""
        return self.labels if self.labels is not None else () if self.label is None else (self.label,)

    def to_dict(self) -> dict[str, Any]:
        """Return the record as one flat row, without the fields that are unset."""
        row = {name: value for name in FIELDS if (value := getattr(self, name)) is not None}
        if self.spans is not None:
            row["spans"] = [span.to_dict() for span in self.spans]
        return {**row, **self.columns}

    def _repr_html_(self) -> str:
        return notebook.records_html([self.to_dict()], 1)


class Records(list[Record]):
    """A list of records that draws itself in a notebook."""

    def _repr_html_(self) -> str:
        return notebook.records_html([record.to_dict() for record in self[: notebook.MAX_ROWS]], len(self))


def json_field(name: str) -> pa.Field:
    """Return the field of a column that holds JSON text, because its values have no one Arrow type."""
    return pa.field(name, pa.string(), metadata=_HOLDS_JSON)


def holds_json(column: pa.Field) -> bool:
    return column.metadata == _HOLDS_JSON


def decoded_rows(table: pa.Table | pa.RecordBatch, maps: str = "strict") -> list[dict[str, Any]]:
    """Return the table's rows as dicts, with the values of JSON columns decoded."""
    rows = table.to_pylist(maps_as_pydicts=maps)
    for name in (column.name for column in table.schema if holds_json(column)):
        for row in rows:
            row[name] = row[name] and json.loads(row[name])
    return rows


def to_table(records: Iterable[Record], columns: Iterable[pa.Field] = ()) -> pa.Table:
    """Convert records to an Arrow table with the shared schema, followed by the extra `columns`.

    Any other entries of `Record.columns` are left out.
    """
    records = list(records)
    values = {name: list(map(attrgetter(name), records)) for name in FIELDS}
    values["spans"] = [spans and [span.to_dict() for span in spans] for spans in values["spans"]]
    schema = _schema_with(columns)
    arrays = [
        to_array(values.get(column.name) or [record.columns.get(column.name) for record in records], column)
        for column in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def with_schema(table: pa.Table, columns: Iterable[pa.Field]) -> pa.Table:
    """Return a table of records with just these extra `columns`, which may be new or have wider types."""
    schema, arrays = _schema_with(columns), []
    for column in schema:
        if column.name not in table.column_names:
            arrays.append(pa.nulls(len(table), column.type))
        elif (own := table.field(column.name)).type == column.type and holds_json(own) == holds_json(column):
            arrays.append(table[column.name])
        else:
            values = [row[column.name] for row in decoded_rows(table.select([column.name]))]
            arrays.append(to_array(values, column))
    return pa.Table.from_arrays(arrays, schema=schema)


def _schema_with(columns: Iterable[pa.Field]) -> pa.Schema:
    return pa.schema([*SCHEMA, *columns], metadata=SCHEMA.metadata)


def to_array(values: list[Any], column: pa.Field) -> pa.Array:
    if holds_json(column):
        encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
        values = [None if value is None else encode(value) for value in values]
    try:
        return pa.array(values, column.type)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"The column {column.name!r} must be {column.type} to hold all files' values, but one does "
            f"not fit ({error}). Give it one type, or tag the files apart."
        ) from None


def from_table(table: pa.Table | pa.RecordBatch) -> list[Record]:
    """Convert a table written by `to_table` back to records.

    Nothing is validated, so users' files must be read through `formats` instead.
    """
    records = []
    for row in decoded_rows(table):
        fields = {name: row.pop(name) for name in FIELDS}
        if fields["spans"] is not None:
            fields["spans"] = [Span(**span) for span in fields["spans"]]
        records.append(Record(**fields, columns=row))
    return records


def in_shards(records: Iterable[Record], scale: int = 1) -> Iterator[list[Record]]:
    """Yield consecutive groups of records, each ending once it has reached a limit on rows or on size.

    Shards and predictions are both cut here, so a text has the same neighbours in its batch, and rounds the
    same way in bf16, whether `run` scores it or `tag` tags it.
    """
    shard: list[Record] = []
    characters = size = 0
    for record in records:
        shard.append(record)
        characters += len(record.text)
        for value in record.columns.values():
            size += len(value if isinstance(value, str | bytes) else repr(value))
        if len(shard) >= scale * SHARD_ROWS or characters >= scale * SHARD_CHARACTERS or size >= SHARD_BYTES:
            yield shard
            shard, characters, size = [], 0, 0
    if shard:
        yield shard


def is_classified(record: Record) -> bool:
    """Return whether the whole text has been labelled. An empty `labels` counts as labelled."""
    return record.label is not None or record.labels is not None


def has_spans_or_labels(record: Record) -> bool:
    """Return whether the record has been given spans or labels. An empty list of either counts."""
    return record.spans is not None or is_classified(record)


def span_labels(record: Record) -> Sequence[str]:
    return [span.label for span in record.spans or () if span.label]


def merge_spans(spans: Iterable[Span], gap: int = -1) -> list[Span]:
    """Join spans with the same label that lie at most `gap` characters apart, and return them sorted.

    A gap of -1 joins only spans that overlap, and 0 also those that touch. A joined span keeps the higher
    score.
    """
    merged: list[Span] = []
    last_index_by_label: dict[str | None, int] = {}
    for span in sorted(spans, key=lambda span: (span.start, span.end)):
        index = last_index_by_label.get(span.label)
        if index is not None and span.start - (last := merged[index]).end <= gap:
            score = max((s.score for s in (last, span) if s.score is not None), default=None)
            merged[index] = Span(last.start, max(last.end, span.end), span.label, score)
        else:
            last_index_by_label[span.label] = len(merged)
            merged.append(span)
    return merged
