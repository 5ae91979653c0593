"""Shares out ranges that are too large for one worker, such as a single gzip file.

This process reads them, and puts each shard's rows as an Arrow file in a lane that has room. A lane is a
folder, and the task of tagging whatever arrives in it. So the spool holds a few shards for each worker.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from propray import paths
from propray.annotate.forms import OutputShard, Target
from propray.annotate.stream import RangeStream
from propray.inference.shards import InMemoryRows
from propray.paths import AnyPath
from propray.recipe.values import Unit
from propray.store.files import atomic_write, write_json

_SHARDS_IN_LANE = 2
_LANES_PER_WORKER = 2
_SECONDS_BETWEEN_LOOKS = 0.05
_END, _SUFFIX = "end", ".arrow"


@dataclass(frozen=True)
class Lane:
    folder: AnyPath
    unit: Unit
    target: Target
    expected_rows: int
    expected_shards: int

    def __str__(self) -> str:
        return f"the first shard in {self.folder}"

    def steps(self) -> Iterator[OutputShard | None]:
        """Yield the shards as they arrive, and None while waiting. Each must be committed before the next."""
        while True:
            has_ended = self.folder.with_name(_END).is_file()
            waiting = sorted(name for name in paths.names(self.folder) if name.endswith(_SUFFIX))
            for file in (self.folder / name for name in waiting):
                rows = InMemoryRows(pa.ipc.open_file(file.read_bytes()).read_all(), self.unit)
                yield OutputShard(rows, self.target.place(file.stem), file.stem, self.target)
                file.unlink(missing_ok=True)
            if has_ended:
                return
            if not waiting:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                yield None


@contextmanager
def spooling(
    streams: Sequence[RangeStream], spool: AnyPath, workers: int, results: list[Any]
) -> Iterator[list[Lane]]:
    """Yield the lanes that the block must tag. The streams' other steps are added to `results`."""
    if not streams:
        yield []
        return
    rows, shards = sum(one.expected_rows for one in streams), sum(one.expected_shards for one in streams)
    count, first, is_stopped = min(_LANES_PER_WORKER * workers, shards), streams[0], threading.Event()
    lanes = [
        Lane(spool / str(n), first.reading.unit, first.target, rows // count, shards // count)
        for n in range(count)
    ]

    def lanes_with_room() -> Iterator[Lane]:
        while not is_stopped.is_set():
            filled = Counter(entry.path.parent for entry in paths.listing(spool))
            free = [
                lane for level in range(_SHARDS_IN_LANE) for lane in lanes if filled[lane.folder] <= level
            ]
            yield from free
            is_stopped.wait(0 if free else _SECONDS_BETWEEN_LOOKS)

    def fill() -> None:
        free = lanes_with_room()
        try:
            for step in (step for stream in streams for step in stream.steps()):
                if not isinstance(step, OutputShard):
                    results.append(step)
                elif lane := next(free, None):
                    assert isinstance(step.rows, InMemoryRows)
                    _write(step.rows.table, lane.folder / (step.name + _SUFFIX))
                else:
                    return
        finally:
            write_json(spool / _END, None)

    paths.remove_tree(spool)
    with ThreadPoolExecutor(1) as thread:
        filling = thread.submit(fill)
        try:
            yield lanes
        finally:
            is_stopped.set()
    paths.remove_tree(spool)
    filling.result()


def _write(table: pa.Table, file: AnyPath) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with atomic_write(file) as draft, pa.ipc.new_file(str(draft), table.schema, options=options) as writer:
        writer.write_table(table)
