"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from propray.formats.rows import Row
from propray.recipe.schema import Source


def read(path: Path, source: Source) -> Iterator[Row]:
    with pq.ParquetFile(path) as file:
        batches = file.iter_batches(batch_size=1024)
        rows = (values for batch in batches for values in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, values in enumerate(rows, 1):
            yield Row(path, number, values)
