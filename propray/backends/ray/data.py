"""Hands out numbered pieces of work through Ray Data, and brings back their small results."""

import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from propray.errors import ProprayError

S = TypeVar("S")
T = TypeVar("T")
# Ray Data has one current context per process, and a sweep has several threads.
_context_lock = threading.Lock()


@contextmanager
def work_items(count: int) -> Iterator[Any]:
    """Yield a data set of `count` blocks, each with one row that holds its `index`.

    Unlike a read, this takes no CPU from the workers.
    """
    import ray.data

    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.enable_rich_progress_bars = False
    context.print_on_execution_start = False
    # Ray Data would give up after 30 minutes without a worker, and a spot shortage can last for hours.
    context.execution_no_progress_timeout_s = -1
    with _context_lock, ray.data.DataContext.current(context):
        yield ray.data.from_items([{"index": index} for index in range(count)], override_num_blocks=count)


def results(dataset: Any) -> Iterator[tuple[int, Any]]:
    """Run the data set, yield each index with its result, and raise any result that is a `ProprayError`.

    Workers return these errors as results, which keeps Ray from wrapping or retrying them.
    """
    for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
        for index, pickled in zip(batch["index"].tolist(), batch["result"], strict=True):
            result = pickle.loads(pickled)
            if isinstance(result, ProprayError):
                raise result
            yield index, result


def map_on_tasks(function: Callable[[S], T], items: Sequence[S]) -> Iterator[tuple[int, T]]:
    """Apply `function` to each item in a one-CPU task, and return (index, result) pairs in any order."""

    def call(batch: dict[str, Any]) -> dict[str, Any]:
        (index,) = batch["index"]
        try:
            result: Any = function(items[index])
        except ProprayError as error:
            result = error
        return {"index": [index], "result": [pickle.dumps(result)]}

    with work_items(len(items)) as numbers, warnings.catch_warnings():
        # Ray Data would retry for ever an item that kills its worker. This limit has no successor yet.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        mapped = numbers.map_batches(call, batch_size=1, num_cpus=1, max_retries=10)
    return results(mapped)
