"""Parquet."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from propray.formats.rows import Row
from propray.paths import Place
from propray.recipe.schema import Source


def read(path: Place, source: Source) -> Iterator[Row]:
    # Buffered, a row group is never in memory whole.
    with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**22, pre_buffer=False) as file:
        batches = file.iter_batches(batch_size=256, use_threads=False)
        rows = (values for batch in batches for values in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, values in enumerate(rows, 1):
            yield Row(path, number, values)


def footer(path: Place) -> pq.FileMetaData:
    with path.open("rb") as file:
        return pq.read_metadata(file)


def schema(path: Place) -> pa.Schema:
    with path.open("rb") as file:
        return pq.read_schema(file)


def table(path: Place) -> pa.Table:
    """The whole of a file that is known to be small."""
    return pq.read_table(pa.BufferReader(path.read_bytes()))
