"""Staged fine-tuning: for each part of the gold, a model is trained in phases.

Each language is predicted by the models of one phase.
"""

from collections.abc import Sequence
from typing import Any

from propray.controller.stages.keys import StageKeys, Trained
from propray.gold.subset import GoldSubset
from propray.models.folder import ANY_LANGUAGE
from propray.recipe.method import Phase

Route = tuple[int, str]
"""A phase's number, counted from 0, and its model's language, or "" if it has one model for all."""


def staged(stages: StageKeys) -> list[dict[str, Any]]:
    """Train every phase for every part, and return each model's entry, then that of their routed average."""
    method = stages.plan.recipe.method
    models: list[tuple[Route, Trained]] = []
    entries = []
    for part in range(method.parts):
        shared_model = None
        for number, phase in enumerate(method.phases):
            for language in phase.languages if phase.each_language else [""]:
                gold_part = part if method.parts > 1 and phase.gold == "train" and not language else None
                subset = GoldSubset((phase.gold,), (language,) if language else (), gold_part)
                model = stages.phase(number, part, subset, shared_model)
                entries.append(stages.evaluate(model))
                models.append(((number, language), model))
            shared_model = shared_model if phase.each_language else model
    language_routes = routes(method.phases, stages.plan.languages)
    used = [(route, model) for route, model in models if route in language_routes.values()]
    weights = {
        language: [1 / method.parts if model_route == route else 0.0 for model_route, _ in used]
        for language, route in language_routes.items()
    }
    return [*entries, stages.evaluate(stages.average([model for _, model in used], weights))]


def routes(phases: Sequence[Phase], languages: Sequence[str]) -> dict[str, Route]:
    """Map each language to the phase that predicts it. One that no phase lists gets the default phase."""
    shared = [number for number, phase in enumerate(phases) if not phase.each_language]
    default = next((number for number in shared if phases[number].default), shared[-1])
    return dict.fromkeys([ANY_LANGUAGE, *languages], (default, "")) | {
        language: (number, language if phase.each_language else "")
        for number, phase in enumerate(phases)
        for language in phase.languages
    }
