"""Defines the record type that gold, unlabelled text, silver and predictions share, in Python and Arrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from propray.errors import DataError

FORMAT = 1

_PROBS = pa.map_(pa.string(), pa.float32())
SPANS = pa.list_(
    pa.struct(
        [
            ("start", pa.int32()),
            ("end", pa.int32()),
            ("label", pa.string()),
            ("score", pa.float32()),
            ("probs", _PROBS),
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
        ("probs", _PROBS),
        ("spans", SPANS),
    ],
    metadata={"propray.format": str(FORMAT)},
)
FIELDS: tuple[str, ...] = tuple(SCHEMA.names)
RANKING_SCORE = "ranking_score"
"""The name of the column for a post-processed score, which ranks rows but is not a probability."""

CHUNK_ROWS = 2000
CHUNK_CHARACTERS = 300_000


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `text[start:end]` of a record, counted in code points."""

    start: int
    end: int
    label: str | None = None
    score: float | None = None
    probs: Mapping[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}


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
            object.__setattr__(self, "spans", tuple(self.spans))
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


def to_table(records: Iterable[Record], columns: Iterable[pa.Field] = ()) -> pa.Table:
    """Convert records to an Arrow table with the shared schema, followed by the extra `columns`.

    Any other entries of `Record.columns` are left out.
    """
    schema = pa.schema([*SCHEMA, *columns], metadata=SCHEMA.metadata)
    rows, arrays = [record.to_dict() for record in records], []
    for column in schema:
        try:
            arrays.append(pa.array([row.get(column.name) for row in rows], column.type))
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The column {column.name!r} must be {column.type} to hold all files' values, but one does "
                f"not fit ({error}). Give it one type, or tag the files apart."
            ) from None
    return pa.Table.from_arrays(arrays, schema=schema)


def from_table(table: pa.Table | pa.RecordBatch) -> list[Record]:
    """Convert a table written by `to_table` back to records.

    Nothing is validated, so users' files must be read through `formats` instead.
    """
    records = []
    for row in table.to_pylist(maps_as_pydicts="strict"):
        fields = {name: row.pop(name) for name in FIELDS}
        if fields["spans"] is not None:
            fields["spans"] = [Span(**span) for span in fields["spans"]]
        records.append(Record(**fields, columns=row))
    return records


def chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Yield consecutive groups of records, each ending once it has reached a limit on rows or characters.

    Shards and predictions are both cut here, so a text has the same neighbours in its batch, and rounds the
    same way in bf16, whether `run` scores it or `tag` tags it.
    """
    chunk: list[Record] = []
    characters = 0
    for record in records:
        chunk.append(record)
        characters += len(record.text)
        if len(chunk) >= CHUNK_ROWS or characters >= CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def is_classified(record: Record) -> bool:
    """Return whether the whole text has been labelled. An empty `labels` counts as labelled."""
    return record.label is not None or record.labels is not None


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
