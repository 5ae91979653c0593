"""What `propray check` finds out about a recipe or a data file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from propray.controller.plan import make_plan, warnings_of
from propray.corpus.units import units
from propray.metrics.spans import marked
from propray.recipe.schema import Recipe, Unit
from propray.records import Record


def describe(records: Sequence[Record], unit: Unit = "sentence") -> dict[str, Any]:
    annotated = [record for record in records if record.spans is not None]
    labels = Counter(span.label for record in annotated for span in record.spans or ())
    characters = sum(len(record.text) for record in annotated)
    return {
        "rows": len(records),
        "documents": len({record.doc_id for record in records}),
        "units": sum(len(units(record.text, unit, record.lang)) for record in records),
        "annotated": len(annotated),
        "spans": labels.total(),
        "marked": sum(marked(record.spans or ()) for record in annotated) / max(1, characters),
        "labels": {label: count for label, count in labels.most_common() if label is not None},
    }


def check_recipe(recipe: Recipe) -> dict[str, Any]:
    """Steps are counted with one example per unit; units longer than the window add to them."""
    plan = make_plan(recipe)
    from propray.controller import estimates

    pool, sample = estimates.of_pool(plan) if recipe.method.iterations else (None, [])
    plan = replace(plan, pool_units=pool["units"] if pool else 0)
    costs = estimates.of_run(plan, sample)
    splits = {"train": plan.gold.train, "dev": plan.gold.dev, "test": plan.gold.test}
    return {
        "name": recipe.name,
        "unit": recipe.data.unit,
        "gold": {name: describe(split.records, recipe.data.unit) for name, split in splits.items() if split},
        "dev_selected": plan.gold.dev_selected,
        "pool": pool,
        **costs,
        "warnings": warnings_of(plan),
    }
