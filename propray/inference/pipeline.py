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
    """Predicts each item's records together. Reading and writing run beside the forward pass."""

    def compute(ready: tuple[S, Any]) -> tuple[S, Any, WorkCounts]:
        work = WorkCounts()
        return ready[0], predictor.compute(ready[1], heartbeat, work), work

    def finish(done: tuple[S, Any, WorkCounts]) -> T:
        item, computed, work = done
        return write(item, predictor.finish(computed, silver), work)

    return overlapped(items, lambda item: (item, predictor.prepare(read(item))), compute, finish)


A = TypeVar("A")

B = TypeVar("B")

C = TypeVar("C")

D = TypeVar("D")


def overlapped(
    items: Iterable[A], prepare: Callable[[A], B], compute: Callable[[B], C], finish: Callable[[C], D]
) -> Iterator[D]:
    """`finish(compute(prepare(item)))` for each item in order, with at most three items under way.

    `items` is read and `compute` called in this thread, and the other two in helpers.
    """
    with ThreadPoolExecutor(2) as helpers:
        started = (helpers.submit(prepare, item) for item in items)
        current, behind = next(started, None), None
        while current:
            ready, current = current.result(), next(started, None)
            computed = compute(ready)
            if behind:
                yield behind.result()
            behind = helpers.submit(finish, computed)
        if behind:
            yield behind.result()
