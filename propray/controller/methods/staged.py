"""Staged fine-tuning: for each part of the gold, a model goes through phases, which share out languages."""

from collections.abc import Sequence
from typing import Any

from propray.controller.stages.keys import StageKeys, Trained
from propray.gold.subset import GoldSubset
from propray.models.folder import ANY_LANGUAGE
from propray.recipe.method import Phase

Stop = tuple[int, str]
"""A phase, counted from 0, and the language of its model if it has one for each."""


def staged(stages: StageKeys) -> list[dict[str, Any]]:
    """An entry for each model, then that of their routed average."""
    method = stages.plan.recipe.method
    models: list[tuple[Stop, Trained]] = []
    entries = []
    for part in range(method.parts):
        shared = None
        for number, phase in enumerate(method.phases):
            for language in phase.languages if phase.each_language else [""]:
                cut = part if method.parts > 1 and phase.gold == "train" and not language else None
                model = stages.phase(
                    number, part, GoldSubset((phase.gold,), (language,) * bool(language), cut), shared
                )
                entries.append(stages.evaluate(model))
                models.append(((number, language), model))
            shared = shared if phase.each_language else model
    stops = routes(method.phases, stages.plan.languages)
    used = [(stop, model) for stop, model in models if stop in stops.values()]
    weights = {name: [(own == stop) / method.parts for own, _ in used] for name, stop in stops.items()}
    return [*entries, stages.evaluate(stages.average([model for _, model in used], weights))]


def routes(phases: Sequence[Phase], languages: Sequence[str]) -> dict[str, Stop]:
    """Which model predicts each language. Those that no phase lists go with the default."""
    shared = [number for number, phase in enumerate(phases) if not phase.each_language]
    default = next((number for number in shared if phases[number].default), shared[-1])
    return dict.fromkeys([ANY_LANGUAGE, *languages], (default, "")) | {
        language: (number, language * phase.each_language)
        for number, phase in enumerate(phases)
        for language in phase.languages
    }
