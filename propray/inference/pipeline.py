"""Overlaps the host's work on one group of rows with the device's on another."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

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
