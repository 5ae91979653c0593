"""Refuses recipes whose parts do not fit each other or the data."""

from collections.abc import Mapping

import pyarrow as pa

from propray.controller.plan.iteration import Iteration
from propray.errors import ConfigError, DataError
from propray.gold.gold import Gold
from propray.recipe.loading import iteration_recipes
from propray.recipe.schema import Recipe
from propray.recipe.values import language_of
from propray.record_columns import languages_of


def check_averaged(recipe: Recipe, members: Mapping[str, Iteration]) -> None:
    """Refuse models that cannot be averaged, or whose average cannot be adjusted as the recipe asks."""
    # Imported here, so that commands without a model do not wait for torch.
    from propray.models.ensemble import check_members_compatible

    check_members_compatible(
        {name: {"task": recipe.task, "settings": planned.settings} for name, planned in members.items()}
    )
    adjusts_ranking = recipe.method.nudge or recipe.method.multipliers
    if adjusts_ranking and not next(iter(members.values())).settings["positive"]:
        raise ConfigError("method.nudge and method.multipliers are for two classes. Remove them.")


def check_ngram_students(recipe: Recipe) -> None:
    """Refuse n-grams that would have to mark spans, and a search that has no n-gram student."""
    teacher, *students = iteration_recipes(recipe)
    if recipe.task_info.finds_spans and teacher.uses_ngrams and not (recipe.method.teacher and students):
        raise ConfigError(
            "N-grams cannot mark spans. They can be a gate before a tagger: "
            "propray run cpu/fast --set method.teacher=RUN --set data.pool=CORPUS."
        )
    if recipe.method.search_rounds and not all(student.uses_ngrams for student in students):
        raise ConfigError("method.search_rounds is for students with model.encoder=ngrams. Set it to 0.")


def check_phases(recipe: Recipe, gold: Gold) -> None:
    """Refuse a phase whose gold split is missing, or has no rows in a language that it trains on alone."""
    for number, phase in enumerate(recipe.method.phases, 1):
        if not (split := gold.splits.get(phase.gold)):
            raise ConfigError(
                f"Phase {number} learns from in-language gold. Add --set data.in_language=PATH."
            )
        present = {language_of(record.lang) for record in split.records}
        missing = [language for language in phase.languages if language not in present]
        if phase.each_language and missing:
            raise DataError(
                f"Phase {number} trains on {missing[0]} alone, but no row of data.{phase.gold} has that "
                "lang. Move it to the languages of an earlier phase."
            )


def check_rounds(recipe: Recipe, silver: pa.Table) -> None:
    """Refuse a co-training round that would get no silver in any of its languages."""
    present = set(languages_of(silver)[0])
    for number, current_round in enumerate(recipe.method.rounds[: recipe.method.iterations], 1):
        if current_round.languages and not present & set(current_round.languages):
            raise DataError(
                f"{recipe.data.pool} gives round {number} no silver: no row has the language "
                f"{' or '.join(current_round.languages)}. Set lang beside the path, "
                "or raise method.silver_size."
            )


def check_fitted_on_dev(recipe: Recipe, gold: Gold) -> None:
    """Refuse a value that is to be fitted on dev if there is no dev split that can pick it."""
    for key in ("nudge", "multipliers"):
        if getattr(recipe.method, key) == "fit" and not gold.dev_picks:
            raise ConfigError(f"method.{key}=fit needs a dev set. Name data.dev, or give the value itself.")
