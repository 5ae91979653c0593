"""Carries out a plan."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from propray import progress
from propray.backends.base import Backend, Resources
from propray.controller.methods import METHODS
from propray.controller.plan.plan import Plan
from propray.controller.stages.keys import PLACEMENT
from propray.controller.stages.locks import StageLocks
from propray.controller.stages.runner import Stages
from propray.controller.write_output import write_output
from propray.nn.precision import best_precision
from propray.paths import AnyPath, to_path
from propray.recipe.hashing import hashed_values
from propray.recipe.schema import Recipe
from propray.recipe.tag import Tag
from propray.recipe.train import Train
from propray.results.overwrite_checks import resolved_yaml
from propray.results.result import RESULT, Result
from propray.store.files import digest, write_json
from propray.store.runs import RunLog
from propray.store.stages import Stage

Follower = Callable[[AnyPath], AbstractContextManager[dict[str, str]]]
"""Follows a run's state file while its block runs, and fills in where it logged the run."""


def execute(plan: Plan, backend: Backend, output: AnyPath, follow: Follower) -> Result:
    plan = with_precision(plan, backend)
    recipe = plan.recipe
    progress.note(f"Precision: {recipe.train.precision} for training, {recipe.tag.precision} for tagging.")
    log = open_log(plan, output)
    with follow(log.path) as logged:
        result = run_method(plan, backend, log, StageLocks(), output)
    result = replace(result, mlflow=logged or None)
    write_json(output / RESULT, result.to_dict())
    return result


def open_log(plan: Plan, output: AnyPath, sweep: str | None = None, **fields: Any) -> RunLog:
    recipe, method = plan.recipe, plan.recipe.method
    return RunLog(
        to_path(recipe.store),
        f"{recipe.name}-{digest(identity(plan), sweep)[:8]}",
        name=recipe.name,
        output=str(output),
        params=recipe.model_dump(exclude={"tracking", "sweep"}),
        recipe=resolved_yaml(recipe),
        total=sum(map(_models_in, plan.leaves)) + (method.name in ("ensemble", "staged")),
        part_of=sweep,
        log_model=not (sweep or method.trust_remote_code)
        if recipe.tracking.model == "auto"
        else recipe.tracking.model,
        register_as=recipe.tracking.register_as,
        **fields,
    )


def _models_in(plan: Plan) -> int:
    method = plan.recipe.method
    phases = sum(len(phase.languages) if phase.each_language else 1 for phase in method.phases)
    return method.parts * phases or 1 + method.iterations * (1 + (method.control is True))


def run_method(plan: Plan, backend: Backend, log: RunLog, locks: StageLocks, output: AnyPath) -> Result:
    recipe = plan.recipe
    with log.running():
        stages = Stages(plan, backend, log, locks)
        entries = METHODS[recipe.method.name](stages)
        best = stages.kept(entries)
        result = Result(
            name=recipe.name,
            model=str(output / "model"),
            best_iteration=entries.index(best),
            dev=best["dev"],
            test=best["test"],
            dev_selected=plan.gold.dev_selected,
            transductive=bool(plan.pool) and recipe.data.transductive,
            iterations=entries,
            pool=plan.pool.report if plan.pool else None,
            mlflow=None,
        )
        write_output(output, result, stages)
        log.update(result=result.to_dict())
    return result


def identity(plan: Plan) -> str:
    """Equal for a run and its resumption, whatever the workers, backend and tracking."""
    placement: dict[str, Any] = {
        "backend": True,
        "store": True,
        "tracking": True,
        "sweep": True,
        "train": PLACEMENT,
        "tag": PLACEMENT,
    }
    values = hashed_values(plan.recipe, placement)
    # Stored runs hold this key in their identity at any value, though their train stages do not.
    values["train"]["masking"] = plan.recipe.train.masking
    return digest(values, plan.inputs_digest)


def with_precision(plan: Plan, backend: Backend, *, keep: bool = True) -> Plan:
    """Resolve `auto` once per run and store it, so that resuming on other hardware redoes nothing."""
    store, run = (
        to_path(plan.recipe.store),
        identity(replace(plan.with_variants(lambda own: replace(own, pool=None)), pool=None)),
    )

    @functools.cache
    def best(without_gpu: bool) -> str:
        stage = Stage.at(store, "precision", 1, run, without_gpu)
        ask = functools.partial(backend.call, best_precision, Resources(gpus=0 if without_gpu else "auto"))
        return stage.ensure(lambda _: ask()).summary if keep or stage.done else ask()

    def resolved(recipe: Recipe) -> Recipe:
        sections: dict[str, Train | Tag] = {"train": recipe.train, "tag": recipe.tag}
        for name, section in sections.items():
            if section.precision == "auto":
                found = best(section.gpus == 0)
                # Training in fp16 would need loss scaling.
                precision = "fp32" if (name, found) == ("train", "fp16") else found
                sections[name] = section.model_copy(update={"precision": precision})
        return recipe.model_copy(update=sections)

    def pinned(own: Plan) -> Plan:
        iterations = [replace(entry, recipe=resolved(entry.recipe)) for entry in own.iterations]
        variants = {name: pinned(variant) for name, variant in own.variants.items()}
        return replace(own, recipe=resolved(own.recipe), iterations=iterations, variants=variants)

    return pinned(plan)
