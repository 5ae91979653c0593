"""Models that the recipe names and the run does not train: a first teacher, and a tagger that runs first."""

from collections.abc import Mapping
from typing import Any

from propray import paths, progress
from propray.errors import ConfigError, suggest
from propray.models import folder as model_folder
from propray.paths import AnyPath, to_path
from propray.recipe.method import Method
from propray.recipe.schema import Recipe
from propray.recipe.tasks import TASK_INFO, TaskInfo
from propray.store.files import digest, write_json


def check_teacher(recipe: Recipe, settings: Mapping[str, Any]) -> str:
    """Refuse one whose labels are not the gold's. Gives what stands for it in a key."""
    method = recipe.method
    assert method.teacher is not None

    name, wanted, renames = method.teacher, settings["labels"], method.teacher_labels
    if method.warm_start:
        raise ConfigError("method.warm_start needs a teacher that the run trains. Drop it or method.teacher.")
    task, labels, several = _what_it_is(name, method.trust_remote_code)
    if task is not recipe.task_info:
        raise ConfigError(f"method.teacher {name} is for {task.name}, and the recipe for {recipe.task}.")
    if several != settings.get("independent", False):
        kinds = ("one label per text", "several")
        raise ConfigError(f"{name} gives {kinds[several]}, and the gold has {kinds[not several]}.")
    if model_folder.propray_model_at(name):
        if labels != wanted or renames:
            raise ConfigError(
                f"{name} has the labels {labels}, and the gold {wanted}. Train one with the same labels."
            )
    else:
        for label in set(renames) - set(labels):
            raise ConfigError(f"method.teacher_labels: {name} has no label {label}. {suggest(label, labels)}")
        taught = {label: renames.get(label, label) for label in sorted(labels)}
        if strangers := [label for label, new in taught.items() if wanted and new not in (None, *wanted)]:
            raise ConfigError(
                f"{name} has labels that the gold lacks: {', '.join(strangers)}. Map each to one of "
                f"{', '.join(wanted)}, or to null to drop it: "
                f"--set 'method.teacher_labels={{{strangers[0]}: {wanted[0]}}}'."
            )
        if untaught := [label for label in wanted if label not in taught.values()]:
            progress.warn(f"{name} never gives {', '.join(untaught)}, so its silver teaches against them.")
    kept = ("labels", "unit", "metric", "positive", "long_text", "operating_point")
    return digest(_version(name), renames, [settings.get(key) for key in kept])


def check_tagger(recipe: Recipe) -> tuple[str, list[str]]:
    """What stands for it in a key, and its labels."""
    name = str(recipe.model.tagger)
    task, labels, _ = _what_it_is(name, recipe.method.trust_remote_code)
    if not task.finds_spans:
        raise ConfigError(f"model.tagger {name} is for {task.name}. Name a model that finds spans.")
    return _version(name), labels


def adopt_tagger(recipe: Recipe, output: AnyPath) -> None:
    from propray.models.hf_import import import_classifier

    name = str(recipe.model.tagger)
    if own := model_folder.propray_model_at(name):
        model_folder.copy_model(own, output / "model")
        return
    with paths.writable_folder(output / "model") as folder:
        import_classifier(name, folder, recipe.method.trust_remote_code)


def _what_it_is(name: str, trusted: bool) -> tuple[TaskInfo, list[str], bool]:
    """Its task, its labels, and whether each has its own sigmoid."""
    from propray.models.hf_import import classifier_outputs

    if not model_folder.is_hf_classifier(name):
        description = model_folder.read_description(model_folder.find_model(name))
        settings = description["settings"]
        return TASK_INFO[description["task"]], settings["labels"], settings.get("independent", False)
    task, outputs, several = classifier_outputs(name, trusted)
    return task, sorted({label for _, label in outputs if label}), several


def _version(name: str) -> str:
    from propray.nn.encoders import hub_commit

    # A run that is repeated rewrites its model's card.
    files = [
        file
        for file in paths.listing(model_folder.propray_model_at(name) or to_path(name))
        if file.path.name != model_folder.CARD
    ]
    return digest(name, files or hub_commit(name, None))


def adopt_teacher(method: Method, settings: Mapping[str, Any], output: AnyPath) -> dict[str, Any]:
    """The work of its `train` stage, whose summary is that of no training."""
    assert method.teacher is not None
    from propray.models.hf_import import import_classifier

    if own := model_folder.propray_model_at(method.teacher):
        model_folder.copy_model(own, output / "model")
        description = model_folder.read_description(output / "model")
        description["settings"]["metric"] = settings["metric"]
        write_json(output / "model" / model_folder.SETTINGS, description)
    else:
        with paths.writable_folder(output / "model") as folder:
            import_classifier(
                method.teacher, folder, method.trust_remote_code, settings, method.teacher_labels
            )
    nothing = dict.fromkeys(
        ("steps", "best_step", "planned_steps", "seconds", "examples_per_second", "workers"), 0
    )
    sources = {"gold": 0, "silver": 0}
    return {**nothing, "precision": None, "drawn": {**sources, "checksum": 0}, "examples": sources}
