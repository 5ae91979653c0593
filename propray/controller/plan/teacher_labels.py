"""Lets a run take its labels from its first teacher, where the gold does not give them."""

from collections import Counter
from collections.abc import Sequence

from propray.controller.plan.described_teacher import DescribedTeacher, is_multi_label
from propray.controller.plan.external_models import task_and_labels
from propray.gold.examples import other_class
from propray.gold.gold import Gold
from propray.metrics.labels import choose_positive_class, positive_class_of_format_1
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Recipe
from propray.records import Record, Span


def teachers_label_records(recipe: Recipe, gold: Gold, described: DescribedTeacher | None) -> list[Record]:
    """Return one made-up record for each of the teacher's labels, from which a task takes them as from gold.

    There are none for an existing model if there is training gold, since that model must fit the gold.
    """
    method, labels = recipe.method, list[str | None]()
    if method.name == "from_examples":
        labels, multi_label = [other_class(str(gold.train.records[0].label))], False
    elif described:
        labels, multi_label = list(described.classes), is_multi_label(recipe, gold)
    elif method.teacher_name and not gold.train.records:
        _, names, multi_label = task_and_labels(
            method.teacher_name, method.trust_remote_code, recipe.task_info
        )
        labels = list(filter(None, (method.teacher_labels.get(name, name) for name in names))) or [None]
    if recipe.task_info.finds_spans:
        return [Record("teacher", "?", spans=[Span(0, 1, label)]) for label in labels]
    return [
        Record(label, label, labels=[label]) if multi_label else Record(label, label, label=label)
        for label in filter(None, labels)
    ]


def with_positive_class(recipe: Recipe, gold: Gold, teachers_rows: Sequence[Record]) -> Recipe:
    """Set the positive one of two classes where the task would choose another from the training rows.

    Without training gold it is chosen as `evaluate` would on dev and test. Format 1 has its own rule.
    """
    if recipe.model.positive or not recipe.task_info.labels_texts:
        return recipe
    if recipe.method.name == "from_examples":
        return load_recipe(recipe, {"model.positive": gold.train.records[0].label})
    counts = Counter(record.label or "" for record in (*gold.training_records, *teachers_rows))
    if len(counts) != 2 or "" in counts:
        return recipe
    by_task = choose_positive_class(counts)
    scored = Counter(
        record.label for record in gold.scored_records if record.label and record.label in counts
    )
    if not gold.train.records and len(scored) == 2:
        counts = scored
    positive = positive_class_of_format_1(counts) if recipe.format == 1 else choose_positive_class(counts)
    if positive == by_task and counts is not scored:
        return recipe
    return load_recipe(recipe, {"model.positive": positive})
