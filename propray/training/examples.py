"""Encoded examples in memory-mapped Arrow files, so that no process holds a source whole."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from propray.paths import AnyPath, local_copy
from propray.store.files import atomic_write
from propray.tasks.base import Example


def write_examples(groups: Iterable[Sequence[Example]], path: AnyPath) -> int:
    """Write a group at a time, and return the number of examples."""
    count = 0
    with atomic_write(path) as draft:
        batches = (_to_batch(examples) for examples in groups if examples)
        first = next(batches, pa.record_batch({}))
        with pa.ipc.new_file(str(draft), first.schema) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)
                count += len(batch)
    return count


def _to_batch(examples: Sequence[Example]) -> pa.RecordBatch:
    return pa.record_batch(
        {
            name: pa.ListArray.from_arrays(
                np.cumsum([0, *(len(example[name]) for example in examples)], dtype=np.int32),
                np.concatenate([example[name] for example in examples]),
            )
            for name in examples[0]
        }
    )


class ExampleFiles:
    """The examples of several files, indexed as one sequence."""

    def __init__(self, paths: Sequence[AnyPath]) -> None:
        self._batches = []
        for path in paths:
            # Closing frees the descriptor; the mapping lives as long as the batches do.
            with local_copy(path) as copy, pa.memory_map(str(copy)) as file:
                self._batches += pa.ipc.open_file(file).read_all().to_batches()
        self._batch_starts = np.cumsum([0, *map(len, self._batches)])

    def __len__(self) -> int:
        return int(self._batch_starts[-1])

    def __getitem__(self, index: int) -> Example:
        batch_index = np.searchsorted(self._batch_starts, index, side="right") - 1
        batch, row = self._batches[batch_index], index - self._batch_starts[batch_index]
        return {name: batch[name][row].values.to_numpy() for name in batch.schema.names}
