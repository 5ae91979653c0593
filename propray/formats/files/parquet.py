"""Reads and writes Parquet, and reads the Arrow files that `datasets` saves."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from propray.formats.annotations.prob_columns import labels_in, without_maps
from propray.formats.files.column_types import for_parquet, infer_field
from propray.formats.files.compression import peek
from propray.formats.notes import Notes
from propray.formats.rows import Row
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record, decoded_rows, from_table, holds_json, to_table

_UNIQUE = ("id", "doc_id", "text")


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    # Buffering keeps a row group from being in memory whole. Batches are short, as rows may be large.
    with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**22, pre_buffer=False) as file:
        yield from rows_of(path, file.schema_arrow, file.iter_batches(batch_size=32, use_threads=False))


def read_arrow(path: AnyPath, source: Source) -> Iterator[Row]:
    """Read Arrow's stream format, or its file format, which is also called Feather."""
    with path.open("rb") as raw:
        if peek(raw).startswith(b"ARROW1"):
            file = pa.ipc.open_file(raw)
            yield from rows_of(path, file.schema, map(file.get_batch, range(file.num_record_batches)))
        else:
            stream = pa.ipc.open_stream(raw)
            yield from rows_of(path, stream.schema, stream)


def rows_of(
    path: AnyPath, schema: pa.Schema, batches: Iterable[pa.RecordBatch], first: int = 1
) -> Iterator[Row]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features")
    rows = (values for batch in batches for values in decoded_rows(batch, "lossy"))
    for number, values in enumerate(rows, first):
        yield Row(path, number, values, features=features)


def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    records = list(records)
    names = dict.fromkeys(key for record in records for key in record.columns)
    columns = [infer_field(key, [record.columns.get(key) for record in records]) for key in names]
    for column in filter(holds_json, columns):
        losses.add(
            f"the column {column.name} has no one type that Parquet holds, so it is written as JSON", name
        )
    write_table(to_table(records, map(for_parquet, columns)), draft)


def write_table(records: pa.Table, draft: Path) -> None:
    """Write a table of records as a file of its own, with the labels that its probabilities name."""
    records = without_maps(records, labels_in(records))
    with writer(draft, records.schema) as file:
        file.write_table(records)


def writer(draft: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Open a file for writing. Dictionaries and statistics are left out where values are unique."""
    paths = [
        path for field in schema if field.name not in _UNIQUE for path in _leaves(field.name, field.type)
    ]
    return pq.ParquetWriter(
        draft,
        schema,
        compression="zstd",
        use_dictionary=paths,
        write_statistics=paths,
        write_batch_size=2**14,
    )


def _leaves(path: str, data_type: pa.DataType) -> list[str]:
    """Return the paths by which Parquet knows the columns that hold this one, other than probabilities."""
    if pa.types.is_struct(data_type):
        return [leaf for field in data_type for leaf in _leaves(f"{path}.{field.name}", field.type)]
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return _leaves(f"{path}.list.element", data_type.value_type)
    return [] if data_type == pa.float32() else [path]


def footer(path: AnyPath) -> pq.FileMetaData:
    with path.open("rb") as file:
        return pq.read_metadata(file)


def schema(path: AnyPath) -> pa.Schema:
    with path.open("rb") as file:
        return pq.read_schema(file)


def table(path: AnyPath) -> pa.Table:
    """Read a whole file into memory. Use this only for files that are known to be small."""
    return pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)


def records(path: AnyPath) -> list[Record]:
    """Read the records of a shard that propray wrote."""
    return from_table(table(path))
