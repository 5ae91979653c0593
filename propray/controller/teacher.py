"""A first teacher that the recipe names, in place of one that is trained."""

from collections.abc import Mapping
from typing import Any

from propray import paths, progress
from propray.errors import ConfigError, suggest
from propray.inference import folder as layout
from propray.paths import Place, place
from propray.recipe.schema import Method
from propray.store.files import digest, write_json


def check_teacher(method: Method, settings: Mapping[str, Any]) -> str:
    """Refuse one whose labels are not the gold's. Gives what stands for it in a key."""
    assert method.teacher is not None
    from propray.inference.importing import classifier_tags
    from propray.nn.encoders import hub_commit

    name, wanted, renames = method.teacher, settings["labels"], method.teacher_labels
    if method.warm_start:
        raise ConfigError("method.warm_start needs a teacher that the run trains. Drop it or method.teacher.")
    if own := layout.own_model(name):
        labels = layout.read_description(own)["settings"]["labels"]
        if labels != wanted or renames:
            raise ConfigError(
                f"{name} has the labels {labels}, and the gold {wanted}. Train one with the same labels."
            )
    else:
        labels = {label for _, label in classifier_tags(name, method.trust_remote_code) if label}
        for label in set(renames) - labels:
            raise ConfigError(f"method.teacher_labels: {name} has no label {label}. {suggest(label, labels)}")
        taught = {label: renames.get(label, label) for label in sorted(labels)}
        if strangers := [label for label, new in taught.items() if wanted and new not in (None, *wanted)]:
            raise ConfigError(
                f"{name} has labels that the gold lacks: {', '.join(strangers)}. Map each to one of "
                f"{', '.join(wanted)}, or to null to drop it: "
                f"--set 'method.teacher_labels={{{strangers[0]}: {wanted[0]}}}'."
            )
        if untaught := [label for label in wanted if label not in taught.values()]:
            progress.warn(f"{name} never marks {', '.join(untaught)}, so its silver teaches against them.")
    version = paths.listing(own or place(name)) or hub_commit(name, None)
    return digest(name, version, renames, [settings[key] for key in ("labels", "unit", "metric")])


def adopt_teacher(method: Method, settings: Mapping[str, Any], output: Place) -> dict[str, Any]:
    """The work of its `train` stage, whose summary is that of no training."""
    assert method.teacher is not None
    from propray.inference.importing import import_classifier

    if own := layout.own_model(method.teacher):
        description = layout.read_description(own)
        description["settings"]["metric"] = settings["metric"]
        paths.copy_tree(own, output / "model")
        write_json(output / "model" / layout.SETTINGS, description)
    else:
        with paths.filling(output / "model") as folder:
            import_classifier(
                method.teacher, folder, method.trust_remote_code, settings, method.teacher_labels
            )
    nothing = dict.fromkeys(
        ("steps", "best_step", "planned_steps", "seconds", "examples_per_second", "workers"), 0
    )
    sources = {"gold": 0, "silver": 0}
    return {**nothing, "precision": None, "drawn": {**sources, "checksum": 0}, "examples": sources}
