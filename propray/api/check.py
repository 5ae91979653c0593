"""The `check` command, which inspects a recipe or a data file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from propray.api.inputs import source_of
from propray.errors import DataError
from propray.formats.annotations.labels import normalise_labels, unify_spelling
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.formats.rows import find_column
from propray.gold.problems import find_problems
from propray.gold.scores import describe_scores, with_scores_if_any
from propray.metrics.scores import is_annotated
from propray.metrics.spans import marked
from propray.recipe.data import by_name
from propray.recipe.loading import built_in_recipes, load_recipe
from propray.recipe.values import Unit, language_of
from propray.records import Record
from propray.text.units import units


def describe(records: Sequence[Record], unit: Unit = "sentence") -> dict[str, Any]:
    """Return the counts, lengths, languages and labels of some records."""
    annotated = list(filter(is_annotated, records))
    spans = [span for record in annotated for span in record.spans or ()]
    labels = Counter(
        [span.label for span in spans] or [name for record in annotated for name in record.classes]
    )
    characters = sum(len(record.text) for record in annotated)
    return {
        "rows": len(records),
        "documents": len({record.doc_id for record in records}),
        "units": sum(len(units(record.text, unit, record.lang)) for record in records),
        "annotated": len(annotated),
        "spans": len(spans),
        "marked": sum(marked(record.spans or ()) for record in annotated) / max(1, characters),
        "text_lengths": _length_quantiles([len(record.text) for record in records]),
        "span_lengths": _length_quantiles([span.end - span.start for span in spans]),
        "languages": dict(Counter(language_of(record.lang) or "none" for record in records).most_common()),
        "labels": {label: count for label, count in labels.most_common() if label is not None},
        "scores": describe_scores(records),
    }


def _length_quantiles(characters: list[int]) -> dict[str, int]:
    ordered = sorted(characters) or [0]
    shares = {"shortest": 0, "median": 0.5, "95%": 0.95, "longest": 1}
    return {name: ordered[round(share * (len(ordered) - 1))] for name, share in shares.items()}


def is_data(target: str) -> bool:
    """Tell whether the argument of `check` names data and not a recipe."""
    path = Path(target)
    looks_like_path = path.exists() or bool(path.suffix) or "://" in target
    return (
        looks_like_path and path.suffix.lower() not in (".yaml", ".yml") and target not in built_in_recipes()
    )


def check_data(paths: Sequence[str], **reading: Any) -> dict[str, Any]:
    """Summarise data and list its problems. Each path is a split, as is each value of a `split` column."""
    sources = [source_of(path, **reading) for path in paths]
    splits: dict[str, list[tuple[str, Record]]] = {}
    notes = Notes()
    for name, source in by_name(sources).items():
        placed_rows = read_with_locations(source, notes)
        if not placed_rows:
            raise DataError(f"{source} holds no rows.")
        records = with_scores_if_any(placed_rows, notes) or normalise_labels(
            [placed.record for placed in placed_rows], source
        )
        for placed, record in zip(placed_rows, records, strict=True):
            column = find_column(placed.record.columns, "split")
            split_name = f"{name} ({placed.record.columns[column]})" if column else name
            splits.setdefault(split_name, []).append((placed.place, record))
    groups = unify_spelling(
        [[record for _, record in rows] for rows in splits.values()], ", ".join(by_name(sources))
    )
    return {
        **describe([record for records in groups for record in records]),
        "splits": {name: describe(records) for name, records in zip(splits, groups, strict=True)},
        "problems": find_problems(splits),
        "notes": notes.to_list(),
    }


def check_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Validate a recipe, summarise its gold and pool, and estimate its time and disk space.

    Steps are counted with one example per unit; units longer than the window add to them.
    """
    from propray.controller.plan.plan import Plan, make_plan
    from propray.controller.plan.warnings import plan_warnings

    plan = make_plan(load_recipe(name, overrides))
    recipe = plan.recipe
    from propray.controller import estimates
    from propray.controller.teacher_checks import check_described_teacher

    pool_plan = next((leaf for leaf in plan.leaves if leaf.recipe.method.iterations), None)
    pool, sample = estimates.estimate_pool(pool_plan) if pool_plan else (None, [])

    def with_pool_size(unsized: Plan) -> Plan:
        return replace(unsized, pool_units=pool["on_task_units"] if pool else 0)

    plan = with_pool_size(plan.with_variants(with_pool_size))
    costs = estimates.estimate_run(plan, sample)
    splits = {name: split for name, split in plan.gold.splits.items() if split.records}
    return {
        "name": recipe.name,
        "unit": recipe.data.unit,
        "gold": {name: describe(split.records, recipe.data.unit) for name, split in splits.items()},
        "problems": find_problems(
            {
                name: [(f"row {record.id}", record) for record in split.records]
                for name, split in splits.items()
            }
        ),
        "dev_selected": plan.gold.dev_selected,
        "pool": pool,
        "teacher": check_described_teacher(plan, sample),
        **costs,
        "warnings": plan_warnings(plan),
    }
