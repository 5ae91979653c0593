"""Finds what a plan would do that its user may not expect."""

from collections import Counter
from itertools import chain, combinations

from propray.controller.plan.encoder_choice import unreadable_text_warning
from propray.controller.plan.iteration import training_steps
from propray.controller.plan.plan import Plan


def plan_warnings(plan: Plan) -> list[str]:
    if plan.variants:
        return list(dict.fromkeys([*_variant_warnings(plan), *chain(*map(plan_warnings, plan.leaves))]))
    method, rows = plan.recipe.method, plan.silver_rows
    gold_units, pool_units, iterations = plan.gold_units, plan.pool_units, plan.iterations
    warnings = _unused_row_warnings(plan)
    if unreadable := unreadable_text_warning(plan.recipe, plan.gold):
        warnings.append(unreadable)
    if not plan.students or method.name == "from_examples":
        return warnings
    if not method.min_silver and (method.silver_rows(gold_units) or 0) > rows:
        warnings.append(f"The pool gives only {pool_units:,} units, fewer than method.silver_size asks for.")
    if rows * method.fresh_passes > pool_units:
        warnings.append(
            f"The pool's {pool_units:,} units are too few for {method.iterations} iterations of {rows:,} "
            "fresh ones, so teachers tag some of them again."
        )
    if method.labels == "hard" and method.balance not in ("none", "auto"):
        warnings.append("method.balance rescales soft labels, so it does nothing with method.labels=hard.")
    if iterations[-1].recipe.uses_ngrams:
        return warnings
    only_soft_spans = plan.recipe.task_info.finds_spans and method.labels == "soft" and not gold_units
    if only_soft_spans and plan.recipe.model.operating_point.gap in (0, "auto"):
        warnings.append(
            "Soft labels do not say where a span begins, and there is no gold that does. "
            "Set model.operating_point.gap=1, or method.labels=hard."
        )
    for number, planned in enumerate(iterations[1 : method.iterations + 1], 1):
        drawn = training_steps(planned.recipe, number, gold_units, rows) * planned.recipe.train.batch_size
        rows_read = int(drawn * (1 - method.gold_share(number, gold_units, rows)))
        if rows_read < rows:
            warnings.append(
                f"Iteration {number} tags {rows:,} units but trains on only about {rows_read:,}. "
                "Lower method.silver_size, or set method.student_steps=auto."
            )
    return warnings


def _variant_warnings(plan: Plan) -> list[str]:
    data, recipes = plan.recipe.data, {name: variant.recipe for name, variant in plan.variants.items()}
    qualifier = "" if data.pool else " without a pool"
    warnings = [
        f"The variants {first} and {second} are the same model{qualifier}, so it counts twice in the average."
        for first, second in combinations(recipes, 2)
        if recipes[first].model_dump(exclude={"name"}) == recipes[second].model_dump(exclude={"name"})
    ]
    if data.pool and not any(recipe.method.iterations for recipe in recipes.values()):
        warnings.append("data.pool is not read, since no variant has method.iterations above 0.")
    return warnings


def _unused_row_warnings(plan: Plan) -> list[str]:
    parts, versions = plan.recipe.method.parts, Counter(record.doc_id for record in plan.gold.train.records)
    unused = sum(max(0, count - parts) for count in versions.values())
    warning = (
        f"Each of the {parts} parts takes one row of each document, so {unused:,} rows of data.train are in "
        "none. Raise method.parts, or give each comment its own doc_id."
    )
    return [warning] if parts > 1 and unused else []
