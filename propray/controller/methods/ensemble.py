"""The ensemble: named variants, each trained by itself, whose probabilities are averaged."""

from typing import Any

from propray.controller.methods.self_training import self_training
from propray.controller.stages.keys import StageKeys
from propray.models.folder import ANY_LANGUAGE


def ensemble(stages: StageKeys) -> list[dict[str, Any]]:
    """The entries of each variant, then the ensemble's."""
    entries, members = [], []
    for name in stages.plan.variants:
        own = stages.of_variant(name)
        found = self_training(own)
        entries += found
        members.append(own.trained[own.kept(found)["name"]])
    weights = {ANY_LANGUAGE: [1 / len(members)] * len(members)}
    return [*entries, stages.evaluate(stages.average(members, weights))]
