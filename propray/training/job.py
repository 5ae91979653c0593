"""Everything that a worker needs in order to train one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from propray.paths import AnyPath
from propray.recipe.model import ModelConfig
from propray.recipe.train import Train
from propray.records import Record

SUMMARY = "training.json"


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
    gold: Sequence[AnyPath]
    silver: Sequence[AnyPath]
    gold_share: Fraction
    dev: Sequence[Record]
    warm_start: AnyPath | None
    checkpoint: AnyPath
    events: AnyPath
    output: AnyPath
    """The folder that receives `model/` and the summary."""
