"""The pool: unlabelled units on disk, in an order fixed by a hash, and each iteration's rows of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from propray.corpus.splits import stable_hash
from propray.corpus.units import cut
from propray.recipe.schema import Unit
from propray.records import SCHEMA, Record, chunks, from_table, to_table

_UNITS = "units.arrow"
_ORDER = "order.npy"


def write_pool(records: Iterable[Record], unit: Unit, seed: int, folder: Path) -> int:
    """Stream the records' units into `folder` and return their number. Memory holds only their hashes."""
    hashes = [np.empty(0, np.uint64)]
    with pa.ipc.new_file(str(folder / _UNITS), SCHEMA) as writer:
        for chunk in chunks(piece for record in records for piece in cut(record, unit)):
            writer.write_table(to_table(chunk))
            hashes.append(np.array([stable_hash(piece.id, seed, "pool") for piece in chunk], np.uint64))
    order = np.argsort(np.concatenate(hashes), kind="stable")
    np.save(folder / _ORDER, order)
    return len(order)


@dataclass(frozen=True)
class PoolRows:
    """Positions `start` to `stop` of the pool's order, which wraps round at its end."""

    folder: Path
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def read(self) -> list[Record]:
        order = np.load(self.folder / _ORDER, mmap_mode="r")
        wanted = order[np.arange(self.start, self.stop) % len(order)]
        batches = pa.ipc.open_file(pa.memory_map(str(self.folder / _UNITS))).read_all().to_batches()
        # Table.take would first join the batches, which copies the whole pool into memory.
        firsts = np.cumsum([0, *map(len, batches)])
        homes = np.searchsorted(firsts, wanted, side="right") - 1
        rows = [batches[home].slice(row - firsts[home], 1) for home, row in zip(homes, wanted, strict=True)]
        return from_table(pa.concat_batches(rows))


def iteration_shards(
    folder: Path, pool_size: int, iteration: int, iterations: int, rows: int, shard_rows: int
) -> list[PoolRows]:
    """The shards that an iteration, counted from 1, tags.

    Each iteration owns an equal stretch of the order and takes a prefix of it, so a larger silver set
    starts with the smaller one. Rows are fresh while `rows * iterations` fits in the pool.
    """
    first = (iteration - 1) * (pool_size // iterations)
    last = first + rows
    return [
        PoolRows(folder, start, min(start + shard_rows, last)) for start in range(first, last, shard_rows)
    ]
