"""Encoded examples in memory-mapped Arrow files, so that no process holds a source whole."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, groupby

import numpy as np
import pyarrow as pa

from propray.arrays import Examples, Ragged, concatenate_examples, flatten_lists, row_of_each
from propray.paths import AnyPath, local_copy
from propray.store.files import atomic_write

_PLACES = ".places"
"""The suffix of the column that makes an array sparse. It has each value's place, then the row's length."""
_MAX_SPARSE_DENSITY = 0.4


def write_examples(groups: Iterable[Examples], path: AnyPath) -> int:
    """Write a group at a time, and return the number of examples.

    Arrays of floats that are mostly zero, as soft labels are with many labels, are stored without the zeros.
    """
    groups = (examples for examples in groups if examples["input_ids"].row_count)
    first, count = next(groups, {}), 0
    sparse = {
        name
        for name, (values, _) in first.items()
        if values.dtype.kind == "f" and np.count_nonzero(values) < _MAX_SPARSE_DENSITY * len(values)
    }
    batches = (_to_batch(examples, sparse) for examples in groups)
    first_batch = _to_batch(first, sparse)
    with atomic_write(path) as draft, pa.ipc.new_file(str(draft), first_batch.schema) as writer:
        for batch in chain([first_batch], batches):
            writer.write_batch(batch)
            count += len(batch)
    return count


class ExampleFiles:
    """The examples of several files, indexed as one sequence."""

    def __init__(self, paths: Sequence[AnyPath]) -> None:
        self._batches = []
        for path in paths:
            # Closing frees the descriptor; the mapping lives as long as the batches do.
            with local_copy(path) as copy, pa.memory_map(str(copy)) as file:
                self._batches += pa.ipc.open_file(file).read_all().to_batches()
        self._batch_starts = list(accumulate(map(len, self._batches), initial=0))

    def __len__(self) -> int:
        return self._batch_starts[-1]

    def token_count(self, row: int) -> int:
        return len(self._slice(row)["input_ids"][0])

    def take(self, rows: Sequence[int]) -> Examples:
        """Return the examples at these positions, of which there must be at least one."""
        # Files may differ in which of their arrays are sparse.
        runs = groupby(map(self._slice, rows), lambda batch: batch.schema)
        return concatenate_examples([_from_batch(pa.concat_batches(list(run))) for _, run in runs])

    def _slice(self, row: int) -> pa.RecordBatch:
        index = bisect_right(self._batch_starts, row) - 1
        return self._batches[index].slice(row - self._batch_starts[index], 1)


def _to_batch(examples: Examples, sparse: set[str]) -> pa.RecordBatch:
    arrays = dict(examples)
    for name in sparse:
        values, bounds = array = examples[name]
        kept = np.flatnonzero(values)
        kept_bounds = np.searchsorted(kept, bounds)
        places = np.insert(kept - bounds[row_of_each(kept_bounds)], kept_bounds[1:], array.lengths)
        arrays[name] = Ragged(values[kept], kept_bounds)
        arrays[name + _PLACES] = Ragged(places.astype(np.int32), kept_bounds + np.arange(len(bounds)))
    return pa.record_batch({name: arrays[name].to_arrow() for name in sorted(arrays)})


def _from_batch(batch: pa.RecordBatch) -> Examples:
    examples = {}
    for name in batch.schema.names:
        values, bounds = flatten_lists(batch[name])
        examples[name] = Ragged(values.to_numpy(), bounds)
    for name in [name for name in examples if name + _PLACES in examples]:
        (values, kept_bounds), (places, bounds) = examples[name], examples.pop(name + _PLACES)
        lengths = places[bounds[1:] - 1]
        dense = examples[name] = Ragged.from_lengths(np.zeros(lengths.sum(), values.dtype), lengths)
        dense.values[np.delete(places, bounds[1:] - 1) + dense.bounds[row_of_each(kept_bounds)]] = values
    return examples
