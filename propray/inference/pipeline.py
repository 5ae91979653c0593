"""Runs a predictor over many groups of records."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from propray.models.base import Predictor, WorkCounts
from propray.records import Record

S = TypeVar("S")
T = TypeVar("T")


def stream(
    predictor: Predictor,
    items: Iterable[S],
    read: Callable[[S], list[Record]],
    write: Callable[[S, list[Record], WorkCounts], T],
    silver: bool = False,
    heartbeat: Callable[[], None] = lambda: None,
) -> Iterator[T]:
    """Read, predict and write each item's records together, and yield what `write` returns.

    Reading and writing run beside the forward pass.
    """

    def compute(ready: tuple[S, Any]) -> tuple[S, Any, WorkCounts]:
        work = WorkCounts()
        return ready[0], predictor.compute(ready[1], heartbeat, work), work

    def finish(done: tuple[S, Any, WorkCounts]) -> T:
        item, computed, work = done
        return write(item, predictor.finish(computed, silver), work)

    return run_pipelined(items, lambda item: (item, predictor.prepare(read(item))), compute, finish)


A = TypeVar("A")

B = TypeVar("B")

C = TypeVar("C")

D = TypeVar("D")


def run_pipelined(
    items: Iterable[A], prepare: Callable[[A], B], compute: Callable[[B], C], finish: Callable[[C], D]
) -> Iterator[D]:
    """Yield `finish(compute(prepare(item)))` for each item in order, with at most three under way.

    This thread reads `items` and calls `compute`. `prepare` and `finish` run in background threads.
    """
    with ThreadPoolExecutor(2) as executor:
        started = (executor.submit(prepare, item) for item in items)
        preparing, finishing = next(started, None), None
        while preparing:
            ready, preparing = preparing.result(), next(started, None)
            computed = compute(ready)
            if finishing:
                yield finishing.result()
            finishing = executor.submit(finish, computed)
        if finishing:
            yield finishing.result()
