"""A trained model, which maps records to records."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch

from propray.errors import DataError
from propray.inference import folder as layout
from propray.inference.chaining import intake_of
from propray.inference.composite import open_predictor
from propray.inference.overlap import overlapped
from propray.inference.precision import best_precision, check_precision, default_device
from propray.inference.predictor import Runtime, Work
from propray.paths import Place
from propray.records import Record, chunks

S = TypeVar("S")
T = TypeVar("T")


class Model:
    """Get one from `propray.load`."""

    def __init__(
        self,
        folder: str | Place,
        precision: str = "auto",
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
    ) -> None:
        check_precision(precision)
        found = layout.find_model(folder)
        own = torch.device(device) if device else default_device()
        self.precision = best_precision(own) if precision == "auto" else precision
        runtime = Runtime(own, self.precision, token_budget, expected_rows, trusted)
        self._predictor = open_predictor(found, runtime)
        self._intake = intake_of(found)

    def predict(self, texts: Iterable[str | Record]) -> list[Record]:
        """One record per text, in order. A plain string gets its position as its id."""
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        predicted = self._stream(chunks(_as_records(texts)), list, lambda _, records, __: records)
        return [record for records in predicted for record in records]

    def _stream(
        self,
        items: Iterable[S],
        read: Callable[[S], list[Record]],
        write: Callable[[S, list[Record], Work], T],
        silver: bool = False,
        beat: Callable[[], None] = lambda: None,
    ) -> Iterator[T]:
        """Predicts each item's records together. Reading and writing run beside the forward pass."""

        def compute(ready: tuple[S, Any]) -> tuple[S, Any, Work]:
            work = Work()
            return ready[0], self._predictor.compute(ready[1], beat, work), work

        def finish(done: tuple[S, Any, Work]) -> T:
            item, computed, work = done
            return write(item, self._predictor.finish(computed, silver), work)

        return overlapped(items, lambda item: (item, self._predictor.prepare(read(item))), compute, finish)


def _as_records(texts: Iterable[str | Record]) -> Iterator[Record]:
    for index, item in enumerate(texts):
        record = item if isinstance(item, Record) else Record(str(index), item)
        try:
            record.text.encode()
        except (AttributeError, UnicodeEncodeError):
            raise DataError(
                f"Text {index} is {record.text!r:.60}, which is not a valid Unicode string."
            ) from None
        yield record
