"""Carries out a plan."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from propray import progress
from propray.backends.base import Backend, Resources
from propray.controller.dry_run import MissingStages
from propray.controller.methods import METHODS
from propray.controller.plan.plan import Plan
from propray.controller.stages.keys import PLACEMENT
from propray.controller.stages.locks import StageLocks
from propray.controller.stages.runner import Stages
from propray.controller.write_output import rewrite_result, write_output
from propray.gold.splits import classes_in
from propray.nn.precision import best_precision
from propray.paths import AnyPath, to_path
from propray.recipe.hashing import hashed_values
from propray.recipe.schema import Recipe
from propray.recipe.tag import Tag
from propray.recipe.teacher import Endpoint
from propray.recipe.train import Train
from propray.results.overwrite_checks import resolved_yaml
from propray.results.pool_findings import overrepresented
from propray.results.result import Result
from propray.store.files import digest
from propray.store.runs import RunLog
from propray.store.stages import Stage

_MIN_GOLD_AUC = 0.7

Follower = Callable[[AnyPath], AbstractContextManager[dict[str, str]]]
"""A context manager factory that follows a run's state file while its block runs.

It fills the dict that it yields with where it logged the run.
"""


def execute(plan: Plan, backend: Backend, output: AnyPath, follow: Follower) -> Result:
    """Run a plan with tracking, and write its model and result to `output`."""
    plan = with_precision(plan, backend)
    recipe = plan.recipe
    progress.note(f"Precision: {recipe.train.precision} for training, {recipe.tag.precision} for tagging.")
    log = open_log(plan, output)
    with follow(log.path) as logged:
        result = run_method(plan, backend, log, StageLocks(), output)
    result = replace(result, mlflow=logged or None)
    rewrite_result(output, result)
    return result


def open_log(plan: Plan, output: AnyPath, sweep: str | None = None, **fields: Any) -> RunLog:
    """Open the run's state file in the store. `sweep` is the id of the sweep that the run belongs to."""
    recipe, method = plan.recipe, plan.recipe.method
    log_model = recipe.tracking.model
    return RunLog(
        to_path(recipe.store),
        f"{recipe.name}-{digest(identity(plan), sweep)[:8]}",
        name=recipe.name,
        output=str(output),
        params=recipe.model_dump(exclude={"tracking", "sweep"}),
        recipe=resolved_yaml(recipe),
        total=len(MissingStages(plan).trained),
        part_of=sweep,
        log_model=not (sweep or method.trust_remote_code) if log_model == "auto" else log_model,
        register_as=recipe.tracking.register_as,
        **fields,
    )


def run_method(plan: Plan, backend: Backend, log: RunLog, locks: StageLocks, output: AnyPath) -> Result:
    """Run the stages of the recipe's method, and fill `output` with the model that it keeps."""
    recipe = plan.recipe
    with log.running():
        stages = Stages(plan, backend, log, locks)
        baseline = stages.baseline() if _has_baseline(recipe) else None
        entries = METHODS[recipe.method.name](stages)
        best = stages.kept_entry(entries)
        relabels = "rounds" in entries[-1]["training"] and not recipe.method.teacher_keys
        if relabels and recipe.method.keep != "last" and _is_near_chance(baseline):
            progress.warn(
                "The gold hardly tells the classes apart, and a student tends to make such a teacher worse. "
                "With no dev set to decide, the teacher is kept. Label more rows, or set method.keep=last."
            )
            best = entries[0]
        result = Result(
            name=recipe.name,
            model=str(output / "model"),
            best_iteration=entries.index(best),
            dev=best["dev"] or {"metric": plan.iterations[0].settings["metric"], "score": None},
            test=best["test"],
            dev_selected=plan.gold.dev_selected,
            transductive=bool(plan.pool) and recipe.data.transductive,
            iterations=entries,
            pool=_pool_report(plan, entries),
            mlflow=None,
            picked_on_dev=plan.gold.dev_picks,
            baseline=baseline,
        )
        write_output(output, result, stages)
        log.update(result=result.to_dict())
    return result


def _has_baseline(recipe: Recipe) -> bool:
    """Return whether there are an encoder to freeze, and gold of several classes or scores to fit."""
    can_fit = recipe.data.train is not None and recipe.method.name != "from_examples"
    return recipe.task_info.has_baseline and can_fit and not recipe.uses_ngrams


def _pool_report(plan: Plan, entries: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    if plan.pool is None:
        return None
    silver: dict[str, int] = next((entry["silver"]["labels"] for entry in entries if entry["silver"]), {})
    gold = Counter(label for record in plan.gold.training_records for label in classes_in(record))
    return {"selection": None, **plan.pool.report, "overrepresented": overrepresented(silver, gold)}


def _is_near_chance(baseline: dict[str, Any] | None) -> bool:
    return bool(baseline and baseline["gold_auc"] is not None and baseline["gold_auc"] < _MIN_GOLD_AUC)


def identity(plan: Plan) -> str:
    """Return a digest that identifies a run.

    It is equal for a run and its resumption, whatever the workers, backend and tracking.
    """
    # A newer format must not keep a run from resuming. The inputs' digest covers how the gold is split.
    excluded_keys: dict[str, Any] = dict.fromkeys(("format", "backend", "store", "tracking", "sweep"), True)
    excluded_keys |= {"train": PLACEMENT, "tag": PLACEMENT}
    if (teacher := plan.recipe.method.teacher_keys) and teacher.llm:
        excluded_keys["method"] = {"teacher": {"llm": set(Endpoint.model_fields)}}
    return digest(hashed_values(plan.recipe, excluded_keys), plan.inputs_digest)


def with_precision(plan: Plan, backend: Backend, *, keep: bool = True) -> Plan:
    """Return the plan with each `auto` precision resolved.

    The choice is made once per run and stored, so that resuming on other hardware redoes nothing. If `keep`
    is false, a new choice is not stored.
    """
    store = to_path(plan.recipe.store)
    without_pool = replace(plan.with_variants(lambda variant: replace(variant, pool=None)), pool=None)
    run_identity = identity(without_pool)

    @functools.cache
    def precision_for_hardware(without_gpu: bool) -> str:
        stage = Stage.at(store, "precision", 1, run_identity, without_gpu)
        ask_backend = functools.partial(
            backend.call, best_precision, Resources(gpus=0 if without_gpu else "auto")
        )
        return stage.ensure(lambda _: ask_backend()).summary if keep or stage.done else ask_backend()

    def resolve_recipe(recipe: Recipe) -> Recipe:
        sections: dict[str, Train | Tag] = {"train": recipe.train, "tag": recipe.tag}
        for name, section in sections.items():
            if section.precision == "auto":
                fastest = precision_for_hardware(section.gpus == 0)
                # Training in fp16 would need loss scaling.
                precision = "fp32" if (name, fastest) == ("train", "fp16") else fastest
                sections[name] = section.model_copy(update={"precision": precision})
        return recipe.model_copy(update=sections)

    def resolve_plan(unresolved: Plan) -> Plan:
        iterations = [
            replace(planned, recipe=resolve_recipe(planned.recipe)) for planned in unresolved.iterations
        ]
        resolved = replace(unresolved, recipe=resolve_recipe(unresolved.recipe), iterations=iterations)
        return resolved.with_variants(resolve_plan)

    return resolve_plan(plan)
