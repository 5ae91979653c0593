"""Checks and imports models that the run does not train: `method.teacher` and `model.tagger`."""

from collections.abc import Mapping
from typing import Any

from propray import paths, progress
from propray.errors import ConfigError, suggest
from propray.models import folder as model_folder
from propray.paths import AnyPath, to_path
from propray.recipe.schema import Recipe
from propray.recipe.tasks import TASK_INFO, TaskInfo
from propray.store.files import digest, write_json


def check_teacher(recipe: Recipe, settings: Mapping[str, Any]) -> str:
    """Refuse a teacher whose task or labels are not the gold's, and return its digest for stage keys."""
    method = recipe.method
    name, gold_labels, renames = str(method.teacher_name), settings["labels"], method.teacher_labels
    if method.warm_start is True:
        raise ConfigError("method.warm_start needs a teacher that the run trains. Drop it or method.teacher.")
    task, labels, multi_label = task_and_labels(name, method.trust_remote_code, recipe.task_info)
    if task is not recipe.task_info:
        raise ConfigError(f"method.teacher {name} is for {task.name}, and the recipe for {recipe.task}.")
    if multi_label != settings.get("independent", False):
        teacher_kind = "several" if multi_label else "one label per text"
        gold_kind = "one label per text" if multi_label else "several"
        raise ConfigError(f"{name} gives {teacher_kind}, and the gold has {gold_kind}.")
    if model_folder.propray_model_at(name):
        if labels != gold_labels or renames:
            raise ConfigError(
                f"{name} has the labels {labels}, and the gold {gold_labels}. Train one with the same labels."
            )
    else:
        if unknown_labels := set(renames) - set(labels):
            label = next(iter(unknown_labels))
            raise ConfigError(f"method.teacher_labels: {name} has no label {label}. {suggest(label, labels)}")
        renamed_labels = {label: renames.get(label, label) for label in sorted(labels)}
        extra_labels = [label for label, new in renamed_labels.items() if new not in (None, *gold_labels)]
        if gold_labels and extra_labels:
            raise ConfigError(
                f"{name} has labels that the gold lacks: {', '.join(extra_labels)}. Map each to one of "
                f"{', '.join(gold_labels)}, or to null to drop it: "
                f"--set 'method.teacher_labels={{{extra_labels[0]}: {gold_labels[0]}}}'."
            )
        if missing_labels := [label for label in gold_labels if label not in renamed_labels.values()]:
            progress.warn(
                f"{name} never gives {', '.join(missing_labels)}, so its silver teaches against them."
            )
    hashed_settings = ("labels", "unit", "metric", "positive", "long_text", "operating_point")
    return digest(model_digest(name), renames, [settings.get(key) for key in hashed_settings])


def check_tagger(recipe: Recipe) -> tuple[str, list[str]]:
    """Refuse a `model.tagger` that finds no spans, and return its digest for stage keys and its labels."""
    name = str(recipe.model.tagger)
    task, labels, _ = task_and_labels(name, recipe.method.trust_remote_code)
    if not task.finds_spans:
        raise ConfigError(f"model.tagger {name} is for {task.name}. Name a model that finds spans.")
    return model_digest(name), labels


def task_and_labels(
    name: str, trusted: bool, wanted: TaskInfo | None = None
) -> tuple[TaskInfo, list[str], bool]:
    """Return a model's task, its labels, and whether each label has its own sigmoid.

    A transformers model with one output serves either regression or classification, whichever is `wanted`.
    """
    from propray.models.hf_import import classifier_outputs

    if not model_folder.is_hf_classifier(name):
        if model_folder.asks_language_model(folder := model_folder.find_model(name)):
            raise ConfigError(
                f"{name} asks a language model, and a model folder never says where text is sent. Name one "
                "of its students, or set method.teacher.classes and the keys under method.teacher.llm."
            )
        description = model_folder.read_description(folder)
        settings = description["settings"]
        return TASK_INFO[description["task"]], settings["labels"], settings.get("independent", False)
    task, outputs, multi_label = classifier_outputs(name, trusted, wanted)
    return task, sorted({label for _, label in outputs if label}), multi_label


def model_digest(name: str) -> str:
    """Return a digest of the model's name and its files, or its hub commit if it has no files here."""
    from propray.nn.encoders import hub_commit

    files = model_folder.model_files(model_folder.propray_model_at(name) or to_path(name))
    return digest(name, files or hub_commit(name, None))


def import_tagger(recipe: Recipe, output: AnyPath) -> None:
    """Copy or import `model.tagger` into `output / "model"`."""
    _import(str(recipe.model.tagger), output / "model", recipe.method.trust_remote_code)


def import_teacher(recipe: Recipe, settings: Mapping[str, Any], output: AnyPath) -> None:
    """Copy or import the model that `method.teacher` names into `output / "model"`, with the run's metric."""
    method, folder = recipe.method, output / "model"
    options = settings, method.teacher_labels, recipe.task_info
    _import(str(method.teacher_name), folder, method.trust_remote_code, *options)
    description = model_folder.read_description(folder)
    description["settings"]["metric"] = settings["metric"]
    write_json(folder / model_folder.SETTINGS, description)


def _import(name: str, target: AnyPath, trusted: bool, *options: Any) -> None:
    """Copy a propray model, or import a transformers classifier with `import_classifier`'s `options`."""
    from propray.models.hf_import import import_classifier

    if saved_model := model_folder.propray_model_at(name):
        model_folder.copy_model(saved_model, target)
    else:
        with paths.writable_folder(target) as folder:
            import_classifier(name, folder, trusted, *options)
