"""Lets an n-gram student take its task from its teacher, so that one recipe serves every teacher."""

from typing import Any

from propray.controller.plan.external_models import task_and_labels
from propray.models import folder as model_folder
from propray.recipe.loading import iteration_recipes, load_recipe
from propray.recipe.schema import Recipe
from propray.recipe.values import NGRAMS


def following_teacher(recipe: Recipe) -> Recipe:
    """Return the recipe with the task, unit and positive class of the teacher that it names.

    If nothing in the run needs `model.encoder`, that becomes `ngrams` too, so that none is downloaded.
    """
    method = recipe.method
    students = iteration_recipes(recipe)[1:]
    if not (method.teacher and students and all(step.model.encoder == NGRAMS for step in students)):
        return recipe
    changes: dict[str, Any] = {}
    if method.select == "all" and not (method.teacher_keys and method.teacher_keys.kind == "embeddings"):
        changes["model.encoder"] = NGRAMS
    if name := method.teacher_name:
        task, _, multi_label = task_and_labels(name, method.trust_remote_code, recipe.task_info)
        folder = model_folder.propray_model_at(name)
        settings = model_folder.read_description(folder)["settings"] if folder else {}
        if task is not recipe.task_info:
            changes |= {"task": task.name, "data.unit": settings.get("unit", task.default_unit)}
        if multi_label:
            changes["data.multi_label"] = True
        if settings.get("positive") and not recipe.model.positive:
            changes["model.positive"] = settings["positive"]
        if recipe.metric == "auto" and "metric" in settings:
            changes["metric"] = settings["metric"]
    return load_recipe(recipe, changes)
