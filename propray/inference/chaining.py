"""Which models can be averaged or run in turn, and what they need of their input. It imports no torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from propray.errors import ConfigError
from propray.formats.intake import Intake
from propray.inference import model_folder
from propray.paths import Place
from propray.records import RANKING_SCORE

_WRITES = {
    "tagging": ("spans",),
    "span_classification": ("spans",),
    "text_classification": ("label", "labels", "probs", RANKING_SCORE),
}


def check_alike(members: Mapping[str, Mapping[str, Any]]) -> None:
    """For the `task` and `settings` of an ensemble's members."""

    def shape(own: Mapping[str, Any]) -> dict[str, Any]:
        settings = own["settings"]
        return {
            "task": own["task"],
            "labels": settings["labels"],
            "model.positive": settings.get("positive"),
            "model.overlaps=keep": settings.get("overlaps") == "keep",
        }

    (first, ours), *others = ((name, shape(own)) for name, own in members.items())
    for name, theirs in others:
        for key in (key for key in ours if ours[key] != theirs[key]):
            raise ConfigError(
                f"The members {first} and {name} differ in {key}: {ours[key]} and {theirs[key]}. "
                "An ensemble averages probabilities label by label, so make them agree."
            )


def write_chain(folder: Place, models: Sequence[Place]) -> None:
    tasks = [own["task"] for model in models for own in model_folder.singles_of(model)]
    for position, task in enumerate(tasks):
        if task != "span_classification" and any(_WRITES[task] == _WRITES[own] for own in tasks[:position]):
            raise ConfigError(
                f"A model for {task} would replace what the one before it predicts. "
                "Put a tagger first and a classifier after it, or give one model."
            )
    last = model_folder.singles_of(models[-1])[-1]
    description = {"kind": "chain", "task": last["task"], "settings": last["settings"]}
    model_folder.assemble(folder, description, {str(number): model for number, model in enumerate(models, 1)})


def intake_of(folder: Place) -> Intake:
    tasks = [own["task"] for own in model_folder.singles_of(folder)]
    first = next((task for task in tasks if task != "text_classification"), None)
    return Intake(first == "span_classification", frozenset(name for own in tasks for name in _WRITES[own]))
