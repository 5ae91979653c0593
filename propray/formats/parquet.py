"""Reads and writes Parquet, and reads the Arrow files that `datasets` saves."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from propray.formats.column_types import for_parquet, infer_field
from propray.formats.compression import peek
from propray.formats.notes import Notes
from propray.formats.rows import Row
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record, decoded_rows, from_table, holds_json, to_table


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    # Buffering keeps a row group from being in memory whole. Batches are short, as rows may be large.
    with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**22, pre_buffer=False) as file:
        yield from _rows(path, file.schema_arrow, file.iter_batches(batch_size=32, use_threads=False))


def read_arrow(path: AnyPath, source: Source) -> Iterator[Row]:
    """Read Arrow's stream format, or its file format, which is also called Feather."""
    with path.open("rb") as raw:
        if peek(raw).startswith(b"ARROW1"):
            file = pa.ipc.open_file(raw)
            yield from _rows(path, file.schema, map(file.get_batch, range(file.num_record_batches)))
        else:
            stream = pa.ipc.open_stream(raw)
            yield from _rows(path, stream.schema, stream)


def _rows(path: AnyPath, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features")
    rows = (values for batch in batches for values in decoded_rows(batch, "lossy"))
    for number, values in enumerate(rows, 1):
        yield Row(path, number, values, features=features)


def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    records = list(records)
    names = dict.fromkeys(key for record in records for key in record.columns)
    columns = [infer_field(key, [record.columns.get(key) for record in records]) for key in names]
    for column in filter(holds_json, columns):
        losses.add(
            f"the column {column.name} has no one type that Parquet holds, so it is written as JSON", name
        )
    pq.write_table(to_table(records, map(for_parquet, columns)), draft, compression="zstd")


def footer(path: AnyPath) -> pq.FileMetaData:
    with path.open("rb") as file:
        return pq.read_metadata(file)


def schema(path: AnyPath) -> pa.Schema:
    with path.open("rb") as file:
        return pq.read_schema(file)


def table(path: AnyPath) -> pa.Table:
    """Read a whole file into memory. Use this only for files that are known to be small."""
    return pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)


def columns(path: AnyPath, names: Iterable[str]) -> pa.Table:
    """Read only these columns of a shard."""
    with path.open("rb") as file:
        return pq.ParquetFile(file).read(list(names), use_threads=False)


def records(path: AnyPath) -> list[Record]:
    """Read the records of a shard that propray wrote."""
    return from_table(table(path))
