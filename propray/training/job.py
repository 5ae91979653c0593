"""Everything that a worker needs in order to train one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from propray.paths import AnyPath
from propray.recipe.model import ModelConfig
from propray.recipe.train import Train
from propray.recipe.values import Auto
from propray.records import Record

SUMMARY = "training.json"
MAX_ANCHORS = 10_000
"""The most rows of each source that a graph encoder keeps in the graph of every block."""


class Source(NamedTuple):
    """A set of examples, and its share of those that a training draws."""

    name: str
    files: Sequence[AnyPath]
    share: Fraction


@dataclass(frozen=True)
class MaskingConfig:
    share: float
    """The probability with which each token of text is masked."""


@dataclass(frozen=True)
class RelabellingConfig:
    """How a student's soft labels are renewed and adjusted. `method` in the recipe explains the values."""

    source: str
    rounds: int
    """The number of rounds, including the first, in which the stored labels are used."""
    temperature: float
    neighbours: Auto | int
    class_shares: Sequence[float] | None
    """The share of each label to balance towards, or None for no balancing."""
    balance_needs_support: bool
    """Whether to balance only where the graph of nearest neighbours supports `class_shares`."""
    keeps_spans: bool = False
    """Whether the words of the stored spans keep their labels, so that only the other words are renewed."""
    graph_encoder: str | None = None

    @property
    def uses_graph(self) -> bool:
        return bool(self.neighbours) or self.balance_needs_support


TransformConfig = MaskingConfig | RelabellingConfig


@dataclass(frozen=True)
class TrainJob:
    """The data, settings and output paths of one training.

    All paths are absolute, since workers have their own working folders.
    """

    task: str
    settings: dict[str, Any]
    model: ModelConfig
    train: Train
    seed: int
    steps: int
    sources: Sequence[Source]
    """The gold comes first. The shares add up to 1."""
    transforms: Sequence[TransformConfig]
    """The changes that are made to each batch, in order."""
    dev: Sequence[Record]
    """The records that pick the best weights and their operating point. With none, the last are kept."""
    warm_start: AnyPath | None
    checkpoint: AnyPath
    events: AnyPath
    output: AnyPath
    """The folder that receives `model/` and the summary."""
