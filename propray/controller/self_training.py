"""Self-training: each model tags fresh pool rows, and the next learns from them and the gold."""

from typing import Any

from propray.controller.stages import Stages


def self_training(stages: Stages) -> list[dict[str, Any]]:
    """One entry per model trained, the gold-only teacher first."""
    method = stages.plan.recipe.method
    model = stages.train(0)
    entries = [stages.evaluate(model)]
    for iteration in range(1, method.iterations + 1):
        silver = stages.predict(model, iteration)
        model = stages.train(iteration, silver, warm_start=model if method.warm_start else None)
        entries.append(stages.evaluate(model))
    return entries
