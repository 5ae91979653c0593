"""What a session tells its learner, and the ranking that it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from propray.pool.ngram_scorer import NgramScorer

if TYPE_CHECKING:
    from propray.labelling.head import Head

Labels = tuple[str, ...]
RECENT_LABELS = 50
"""The number of labels over which the model's progress is measured."""


@dataclass(frozen=True)
class Focus:
    """Which rows the user wants: the most useful ones, the likeliest of a class, or a search's results."""

    kind: Literal["useful", "class", "search"] = "useful"
    value: str = ""
    """The class or the query."""


@dataclass(frozen=True)
class Snapshot:
    """A copy of a session's state. Rows are named by their `text_key`."""

    revision: int
    labels: Mapping[int, Labels]
    """The labels so far, the oldest first."""
    classes: Mapping[str, str]
    """The phrase that describes each class, which is empty for the class of everything else."""
    multi_label: bool
    focus: Focus = Focus()
    skipped: frozenset[int] = frozenset()
    shown: int | None = None
    """The row that the user is looking at, which will be labelled before any row of the ranking."""


@dataclass(frozen=True)
class Ranking:
    revision: int
    focus: Focus
    keys: Sequence[int]
    """The next rows to label, the best first."""
    head: "Head | None" = None
    doubted: Mapping[int, str] = field(default_factory=dict)
    """The labelled rows that the model firmly contradicts, the worst first, each with its objection."""
    changed_share: float | None = None
    """The share of the pool whose prediction the latest labels have changed."""
    scorer: NgramScorer | None = None
    threshold: float = 0.0
    """The score from which a row of the corpus would be among the pool's best, under `scorer`."""
