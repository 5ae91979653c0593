"""Times the reader and a model on a sample of a corpus, to say how long tagging the whole would take."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propray.formats.blocks import BlockReader, Slice
from propray.formats.files.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.inference.shards import InMemoryRows, Shard
from propray.inference.worker import ShardTagger, TagJob
from propray.recipe.data import Source
from propray.record_columns import with_columns
from propray.records import Record, to_table

_SECONDS_TIMED = 1.5
_BYTES_IN_FIRST_SHARD = 2000
_BYTES_READ = 2**24


def reading_seconds_per_byte(parts: Sequence[Part], source: Source) -> float:
    """Read the start of the corpus as `tag` does, and return the seconds that a byte of text takes."""
    reader, size = BlockReader(source, InputColumns(False, frozenset()), 1, None), 0
    started = time.perf_counter()
    for _, table in reader.tables(parts, Slice()):
        size += pc.sum(pc.binary_length(table["text"]), min_count=0).as_py()
        if size >= _BYTES_READ or time.perf_counter() - started > _SECONDS_TIMED:
            break
    return (time.perf_counter() - started) / max(1, size)


def tagging_seconds_per_byte(job: TagJob, sample: Sequence[Record]) -> float:
    """Tag and write ever larger shards of the sample, until one takes long enough to time or holds it all.

    The earlier shards warm the model up. The sample must be in random order.
    """
    rows = to_table(replace(record, spans=None) for record in sample)
    ends = pc.binary_length(rows["text"]).to_numpy().cumsum()
    tagger, size = ShardTagger(job), min(_BYTES_IN_FIRST_SHARD, math.ceil(ends[-1] / 2))
    with tempfile.TemporaryDirectory(prefix="propray-") as folder:
        for attempt in count():
            shard = InMemoryRows(_first_bytes(rows, ends, size))
            (totals,) = tagger([Shard(shard, Path(folder, f"{attempt}.parquet"))])
            if attempt and (size >= ends[-1] or totals.seconds >= _SECONDS_TIMED):
                break
            size *= 2 if totals.seconds > _SECONDS_TIMED / 4 else 4
    return totals.seconds / max(1, totals.text_bytes)


def _first_bytes(rows: pa.Table, ends: np.ndarray, size: int) -> pa.Table:
    """Return the first rows that hold about this much text. One huge text must not take minutes."""
    rows = rows.slice(0, 1 + int(np.searchsorted(ends, size)))
    return with_columns(rows, {"text": pc.utf8_slice_codeunits(rows["text"], 0, size)})
