"""The interface that all kinds of model have in common. This module imports no torch."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.recipe.tasks import SCORE, TASK_INFO
from propray.recipe.teacher import Endpoint

if TYPE_CHECKING:
    from propray.tasks.base import Scores


class ModelInfo(NamedTuple):
    """What a model reads and predicts."""

    task: str
    """The task of the final prediction, which in a chain is the last member's."""
    settings: dict[str, Any]
    tag_columns: Sequence[str]
    """The input columns that the model reads besides a record's fields."""
    label_columns: Mapping[str, str]
    """The columns that hold the predicted labels, each with the prefix that a summary gives its labels."""
    span_columns: Sequence[str] = ("spans",)
    score_columns: Sequence[str] = ()
    """The columns that hold the predictions of regression."""

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> "ModelInfo":
        task, settings = description["task"], description["settings"]
        if TASK_INFO[task].scores_texts:
            return cls(task, settings, (), {}, score_columns=(SCORE,))
        columns = ("label", "labels") if TASK_INFO[task].labels_texts else ("spans",)
        return cls(task, settings, settings.get("tag_columns", ()), dict.fromkeys(columns, ""))

    def also_reading(self, members: Sequence["Predictor"]) -> "ModelInfo":
        return self._replace(tag_columns=sorted({name for part in members for name in part.info.tag_columns}))


class LlmAccess(NamedTuple):
    """The endpoint that the user named, and the folder that caches its replies."""

    endpoint: Endpoint
    answers: AnyPath | None
    """The folder that keeps the replies, or None to keep them only while the model is loaded."""


def missing_url_error() -> ConfigError:
    return ConfigError(
        "This model asks a language model, and a model folder never says where text is sent. "
        "Name the server with --llm-url, or in Python with llm={'url': URL}."
    )


@dataclass
class Work:
    """One pass of a model over some rows."""

    silver: bool = False
    """Whether to add the columns that a student learns from."""
    heartbeat: Callable[[], None] = lambda: None
    """A function that is called after each batch."""
    counts: Counter[str] = field(default_factory=Counter)
    """What was computed: `tokens`, their `padding` in attention, a language model's `dropped_quotes`,
    and the rows that were `unrouted`, `unlabelled`, `unfamiliar` or `passed_on` by a cascade's student.
    """
    long_rows: Counter[str] = field(default_factory=Counter)
    """The ids of the rows that were longer than a window. Each counts once, whatever networks read it."""

    def count_unfamiliar(self, familiarity: np.ndarray | None) -> None:
        """Count the rows that are more likely off-task than not, if the model knows."""
        if familiarity is not None:
            self.counts["unfamiliar"] += int((familiarity < 0.5).sum())


class Predictor(Protocol):
    """A loaded model, which adds predictions to a table of records in three steps.

    Only `compute` uses the device. Any number of threads may `prepare` and `finish` beside it.
    """

    info: ModelInfo

    def prepare(self, rows: pa.Table) -> Any:
        """Tokenize and batch the rows."""

    def compute(self, prepared: Any, work: Work) -> Any:
        """Run the network and decode on the device, and bring the result to the host."""

    def finish(self, computed: Any, work: Work) -> pa.Table:
        """Return the rows with their predictions."""

    def score(self, prepared: Any, work: Work) -> "Scores":
        """Run the network in place of `compute`, and return its scores undecoded, for averaging or tuning."""
