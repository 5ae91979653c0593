"""The ensemble method, which trains each named variant by itself and averages their probabilities."""

from typing import Any

from propray.controller.methods.self_training import self_training
from propray.controller.stages.keys import StageKeys
from propray.models.folder import ANY_LANGUAGE


def ensemble(stages: StageKeys) -> list[dict[str, Any]]:
    """Train and average the variants, and return their entries followed by the ensemble's."""
    entries, members = [], []
    for name in stages.plan.variants:
        variant_stages = stages.for_variant(name)
        variant_entries = self_training(variant_stages)
        entries += variant_entries
        members.append(variant_stages.trained[variant_stages.kept_entry(variant_entries)["name"]])
    weights = {ANY_LANGUAGE: [1 / len(members)] * len(members)}
    return [*entries, stages.evaluate(stages.average(members, weights))]
