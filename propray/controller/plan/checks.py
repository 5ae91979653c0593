"""Refuses recipes whose parts do not fit each other or the data."""

from collections.abc import Mapping, Sequence

from propray.controller.plan.iteration import Iteration
from propray.errors import ConfigError, DataError
from propray.gold.gold import Gold
from propray.models.ensemble import check_alike
from propray.recipe.schema import Recipe
from propray.recipe.values import language_of
from propray.records import Record


def check_averaged(recipe: Recipe, members: Mapping[str, Iteration]) -> None:
    check_alike({name: {"task": recipe.task, "settings": own.settings} for name, own in members.items()})
    ranked = recipe.method.nudge or recipe.method.multipliers
    if ranked and not next(iter(members.values())).settings["positive"]:
        raise ConfigError("method.nudge and method.multipliers are for two classes. Remove them.")


def check_phases(recipe: Recipe, gold: Gold) -> None:
    for number, phase in enumerate(recipe.method.phases, 1):
        if not (split := gold.splits.get(phase.gold)):
            raise ConfigError(
                f"Phase {number} learns from in-language gold. Add --set data.in_language=PATH."
            )
        present = {language_of(record.lang) for record in split.records}
        for language in (own for own in phase.languages if phase.each_language and own not in present):
            raise DataError(
                f"Phase {number} trains on {language} alone, but no row of data.{phase.gold} has that lang. "
                "Move it to the languages of an earlier phase."
            )


def check_rounds(recipe: Recipe, silver: Sequence[Record]) -> None:
    present = {language_of(record.lang) for record in silver}
    for number, own in enumerate(recipe.method.rounds[: recipe.method.iterations], 1):
        if own.languages and not present & set(own.languages):
            raise DataError(
                f"{recipe.data.pool} gives round {number} no silver: no row has the language "
                f"{' or '.join(own.languages)}. Set lang beside the path, or raise method.silver_size."
            )
