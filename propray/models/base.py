"""The interface that single models, ensembles and chains have in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from propray.records import Record

if TYPE_CHECKING:
    from propray.tasks.base import Scores, Task


WorkCounts = Counter[str]
"""Counts of what was computed: `tokens`, `padding` and `unrouted` rows."""


class Predictor(Protocol):
    """A loaded model, which predicts in three steps: `prepare`, `compute` and `finish`.

    Only `compute` uses the device, so the other two can run beside it.
    """

    task: "Task"
    """The task of the final prediction, which in a chain is the last member's."""

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        """Return the columns that the model adds to a record's standard fields."""

    def prepare(self, records: list[Record]) -> Any:
        """Tokenize and batch the records."""

    def compute(self, ready: Any, heartbeat: Callable[[], None], work: WorkCounts) -> Any:
        """Run the network, calling `heartbeat` after each batch and adding to the counts in `work`."""

    def scores(self, computed: Any) -> "Scores":
        """Return the undecoded scores for the result of `compute`."""

    def finish(self, computed: Any, silver: bool) -> list[Record]:
        """Decode the result of `compute` into records, with the silver columns if `silver` is set."""
