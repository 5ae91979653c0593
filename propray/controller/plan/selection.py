"""Decides what a run's pool is compared with, in order to select its on-task units."""

from collections.abc import Sequence

import numpy as np

from propray.backends.base import Resources
from propray.controller.plan.described_teacher import DescribedTeacher
from propray.controller.plan.iteration import Iteration
from propray.metrics.labels import everything_else
from propray.paths import to_path
from propray.pool.judging import Encoder
from propray.pool.on_task import TaskTexts
from propray.pool.select import Selection
from propray.recipe.model import is_word_vector_file
from propray.records import Record
from propray.text.hashing import stable_hash
from propray.text.units import units

_MAX_GOLD_UNITS = 2000
_MIN_GOLD_UNITS = 20
"""Fewer units than these cannot be cross-validated, and serve as queries."""
_MIN_EMPTY_SHARE = 0.25


def plan_selection(
    planned: Iteration, gold: Sequence[Record], teacher: DescribedTeacher | None, wanted: int | None
) -> Selection | None:
    """Return how to select `wanted` units of the pool, or None if the whole pool is to be used.

    Co-training is for a pool in other languages than the gold, and a term list or an imported teacher
    without gold gives nothing to compare the pool with.
    """
    recipe = planned.recipe
    model, method = recipe.model, recipe.method
    if method.select == "all" or method.name != "self_training" or is_word_vector_file(model.encoder):
        return None
    if recipe.uses_ngrams:
        return None
    texts, classes, empty_share = _gold_units(gold, planned)
    task = TaskTexts(texts, classes, are_gold=len(texts) >= _MIN_GOLD_UNITS)
    if teacher and teacher.keys.classes and recipe.task_info.labels_texts and not task.are_gold:
        texts += [meaning or name.replace("_", " ") for name, meaning in teacher.classes.items()]
        task = TaskTexts(texts, [0] * len(texts), are_gold=False)
    if not task.texts:
        return None
    return Selection(
        to_path(recipe.store),
        task,
        _everything_else(planned, empty_share),
        Encoder(model.encoder, model.revision, recipe.tag.precision),
        planned.encoder_digest,
        Resources.of(recipe.tag),
        recipe.data.clean.deduplicate,
        wanted,
    )


def _gold_units(gold: Sequence[Record], planned: Iteration) -> tuple[list[str], list[int], float]:
    """Cut the gold as the pool is cut. Return some units, their classes, and the share that have no label."""
    recipe, labels = planned.recipe, {label: index for index, label in enumerate(planned.settings["labels"])}
    class_of_text, empty, count = {}, 0, 0
    for record in gold:
        starts, ends = np.array([(span.start, span.end) for span in record.spans or ()]).reshape(-1, 2).T
        for start, end in units(record.text, recipe.data.unit, record.lang):
            has_span = "spans" in recipe.task_info.writes and ((starts < end) & (start < ends)).any()
            empty, count = empty + (not has_span and not record.classes), count + 1
            class_of_text[record.text[start:end]] = labels.get(record.label, 0)
    chosen = set(sorted(class_of_text, key=lambda text: stable_hash(text, 0, "select"))[:_MAX_GOLD_UNITS])
    texts = [text for text in class_of_text if text in chosen]
    return texts, [class_of_text[text] for text in texts], empty / max(1, count)


def _everything_else(planned: Iteration, empty_share: float) -> str | None:
    """Return a phrase for the class to which any text can belong, if the task has one."""
    settings, task = planned.settings, planned.recipe.task_info
    if task.scores_texts:
        return None
    if not task.labels_texts or settings["independent"]:
        return "text with no label" if empty_share >= _MIN_EMPTY_SHARE else None
    label = everything_else(settings)
    return label and f"the class {label}"
