"""Everything that a worker needs in order to train one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from propray.recipe.schema import Model, Train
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
    gold: Sequence[Path]
    silver: Sequence[Path]
    gold_share: Fraction
    dev: Sequence[Record]
    warm_start: Path | None
    checkpoint: Path
    events: Path
    output: Path
    """Receives `model/` and the summary."""
