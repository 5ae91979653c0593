"""Keeps the device busy while the next input is tokenised and the last output is decoded."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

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
