"""Carries out a plan."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from propray import progress
from propray.controller.backend import Backend
from propray.controller.plan import Plan
from propray.controller.result import Result, resolved_yaml, write_output
from propray.controller.self_training import self_training
from propray.controller.stages import PLACEMENT, Stages
from propray.inference.precision import best_precision
from propray.paths import Place, place
from propray.recipe.schema import Recipe, Tag, Train
from propray.store.files import digest
from propray.store.runs import RunLog
from propray.store.stages import Stage

METHODS = {"self_training": self_training}

Follower = Callable[[Place], AbstractContextManager[dict[str, str]]]
"""Follows a run's state file while its block runs, and fills in where it logged the run."""


def execute(plan: Plan, backend: Backend, output: Place, follow: Follower) -> Result:
    plan = _with_precision(plan, backend)
    recipe = plan.recipe
    log = RunLog(
        place(recipe.store),
        f"{recipe.name}-{_identity(plan)[:8]}",
        name=recipe.name,
        output=str(output),
        params=recipe.model_dump(exclude={"tracking"}),
        recipe=resolved_yaml(recipe),
    )
    with follow(log.path) as logged, log.running():
        entries = METHODS[recipe.method.name](Stages(plan, backend, log))
        best = max(entries, key=lambda entry: entry["dev"]["f1"])
        if recipe.method.keep == "last":
            best = entries[-1]
        result = Result(
            name=recipe.name,
            model=str(output / "model"),
            best_iteration=best["iteration"],
            dev=best["dev"],
            test=best["test"],
            dev_selected=plan.gold.dev_selected,
            iterations=entries,
            pool=plan.pool.report if plan.pool else None,
            mlflow=None,
        )
        log.update(result=result.to_dict())
    result = replace(result, mlflow=logged or None)
    write_output(output, recipe, result)
    return result


def _identity(plan: Plan) -> str:
    """Equal for a run and its resumption, whatever the workers, backend and tracking."""
    placement: dict[str, Any] = {
        "backend": True,
        "store": True,
        "tracking": True,
        "train": PLACEMENT,
        "tag": PLACEMENT,
    }
    return digest(plan.recipe.model_dump(exclude=placement), plan.inputs_digest)


def _with_precision(plan: Plan, backend: Backend) -> Plan:
    """Resolve `auto` once per run and store it, so that resuming on other hardware redoes nothing."""
    stage = Stage.at(place(plan.recipe.store), "precision", 1, _identity(plan))

    def resolved(recipe: Recipe) -> Recipe:
        sections: dict[str, Train | Tag] = {"train": recipe.train, "tag": recipe.tag}
        for name, section in sections.items():
            if section.precision == "auto":
                precision = stage.ensure(lambda _: backend.call(best_precision)).summary
                # Training in fp16 would need loss scaling.
                precision = "fp32" if (name, precision) == ("train", "fp16") else precision
                sections[name] = section.model_copy(update={"precision": precision})
        return recipe.model_copy(update=sections)

    recipe = resolved(plan.recipe)
    progress.note(f"Precision: {recipe.train.precision} for training, {recipe.tag.precision} for tagging.")
    iterations = [replace(entry, recipe=resolved(entry.recipe)) for entry in plan.iterations]
    return replace(plan, recipe=recipe, iterations=iterations)
