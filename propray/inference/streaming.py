"""Runs a predictor over many groups of records."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from propray.inference.overlap import overlapped
from propray.inference.predictor import Predictor, Work
from propray.records import Record

S = TypeVar("S")
T = TypeVar("T")


def stream(
    predictor: Predictor,
    items: Iterable[S],
    read: Callable[[S], list[Record]],
    write: Callable[[S, list[Record], Work], T],
    silver: bool = False,
    beat: Callable[[], None] = lambda: None,
) -> Iterator[T]:
    """Predicts each item's records together. Reading and writing run beside the forward pass."""

    def compute(ready: tuple[S, Any]) -> tuple[S, Any, Work]:
        work = Work()
        return ready[0], predictor.compute(ready[1], beat, work), work

    def finish(done: tuple[S, Any, Work]) -> T:
        item, computed, work = done
        return write(item, predictor.finish(computed, silver), work)

    return overlapped(items, lambda item: (item, predictor.prepare(read(item))), compute, finish)
