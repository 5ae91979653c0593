"""Everything that a worker needs in order to train one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from propray.paths import Place
from propray.recipe.learning import Model, Train
from propray.records import Record

SUMMARY = "training.json"


@dataclass(frozen=True)
class TrainJob:
    """All paths are absolute, since workers have their own working folders."""

    task: str
    settings: dict[str, Any]
    model: Model
    train: Train
    seed: int
    steps: int
    gold: Sequence[Place]
    silver: Sequence[Place]
    gold_share: Fraction
    dev: Sequence[Record]
    warm_start: Place | None
    checkpoint: Place
    events: Place
    output: Place
    """Receives `model/` and the summary."""
