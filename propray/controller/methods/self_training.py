"""Self-training: each model tags fresh pool rows, and the next learns from them and the gold."""

from typing import Any

from propray.controller.stages.keys import StageKeys


def self_training(stages: StageKeys) -> list[dict[str, Any]]:
    """Run self-training, and return one entry per iteration, starting with the first teacher's.

    A student's entry holds its control's entry under `control`.
    """
    plan = stages.plan
    teacher = model = control = stages.train(0)
    entries = [stages.evaluate(teacher)]
    for iteration in range(1, plan.students + 1):
        warm_start = plan.warm_start(iteration)
        silver = stages.predict(model, iteration)
        for _ in range(plan.recipe.method.search_rounds):
            silver = stages.search(silver, model, iteration)
        model = stages.train(iteration, silver, warm_start=model if warm_start else None)
        entries.append(stages.evaluate(model))
        if plan.trains_controls:
            control = stages.control(model, teacher, warm_start=control if warm_start else None)
            entries[-1]["control"] = stages.evaluate(control)
    return entries
