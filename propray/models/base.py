"""What single models, ensembles and chains have in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from propray.records import Record

if TYPE_CHECKING:
    from propray.tasks.base import Scores, Task


WorkCounts = Counter[str]
"""What was computed: `tokens`, `padding` and `unrouted` rows."""


class Predictor(Protocol):
    """Records go through three steps. Only `compute` uses the device, so the others can run beside it."""

    task: "Task"
    """Of the last prediction."""

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        """What it adds to the record's own fields."""

    def prepare(self, records: list[Record]) -> Any: ...

    def compute(self, ready: Any, heartbeat: Callable[[], None], work: WorkCounts) -> Any: ...

    def scores(self, computed: Any) -> "Scores": ...

    def finish(self, computed: Any, silver: bool) -> list[Record]: ...
