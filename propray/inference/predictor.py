"""What single models, ensembles and chains have in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pyarrow as pa
import torch

from propray.inference.precision import best_precision, check_precision, default_device
from propray.records import Record
from propray.tasks.contract import Scores, Task

Work = Counter[str]
"""What was computed: `tokens`, `padding` and `unrouted` rows."""


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    token_budget: int | None
    expected_rows: int
    trusted: bool
    """Whether a model's own code may run."""

    @classmethod
    def of(
        cls,
        precision: str,
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
    ) -> Self:
        """With the default device and the `auto` precision resolved."""
        check_precision(precision)
        own = torch.device(device) if device else default_device()
        resolved = best_precision(own) if precision == "auto" else precision
        return cls(own, resolved, token_budget, expected_rows, trusted)


class Predictor(Protocol):
    """Records go through three steps. Only `compute` uses the device, so the others can run beside it."""

    task: Task
    """Of the last prediction."""

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        """What it adds to the record's own fields."""

    def prepare(self, records: list[Record]) -> Any: ...

    def compute(self, ready: Any, beat: Callable[[], None], work: Work) -> Any: ...

    def scores(self, computed: Any) -> Scores: ...

    def finish(self, computed: Any, silver: bool) -> list[Record]: ...
