"""Encoded examples in memory-mapped Arrow files, so that no process holds a source whole."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from propray.store.files import committing
from propray.tasks.contract import Example


def write_examples(examples: Sequence[Example], path: Path) -> None:
    columns = {
        name: pa.ListArray.from_arrays(
            np.cumsum([0, *(len(example[name]) for example in examples)], dtype=np.int32),
            np.concatenate([example[name] for example in examples]),
        )
        for name in (examples[0] if examples else ())
    }
    table = pa.table(columns)
    with committing(path) as draft, pa.ipc.new_file(str(draft), table.schema) as writer:
        writer.write_table(table)


class ExampleFiles:
    """The examples of several files, indexed as one sequence."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._batches = []
        for path in paths:
            # Closing frees the descriptor; the mapping lives as long as the batches do.
            with pa.memory_map(str(path)) as file:
                self._batches += pa.ipc.open_file(file).read_all().to_batches()
        self._firsts = np.cumsum([0, *map(len, self._batches)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, index: int) -> Example:
        home = np.searchsorted(self._firsts, index, side="right") - 1
        batch, row = self._batches[home], index - self._firsts[home]
        return {name: batch[name][row].values.to_numpy() for name in batch.schema.names}
