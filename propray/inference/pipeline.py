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

    This thread calls `compute`. Reading `items`, `prepare` and `finish` happen in background threads.
    """
    prepared = ((prepare(item),) for item in items)
    with ThreadPoolExecutor(2) as executor:
        preparing, finishing = executor.submit(next, prepared, None), None
        while ready := preparing.result():
            preparing = executor.submit(next, prepared, None)
            computed = compute(ready[0])
            if finishing:
                yield finishing.result()
            finishing = executor.submit(finish, computed)
        if finishing:
            yield finishing.result()
