"""Mining: one n-gram classifier from examples of a single class, with the pool as all else."""

from typing import Any

from propray.controller.stages.keys import StageKeys


def from_examples(stages: StageKeys) -> list[dict[str, Any]]:
    return [stages.evaluate(stages.mined())]
