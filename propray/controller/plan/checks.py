"""Refuses recipes whose parts do not fit each other or the data."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from propray.controller.plan.iteration import Iteration
from propray.errors import ConfigError, DataError
from propray.gold.gold import Gold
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


def check_iterations(recipe: Recipe, iterations: Sequence[Iteration]) -> None:
    """Refuse overrides, rounds and phases that change what a whole run has to share."""
    method = recipe.method
    if method.warm_start is True and not share_architecture(iterations):
        raise ConfigError("method.warm_start needs one encoder and head throughout. Drop it or the override.")
    if method.phases and not share_architecture(iterations):
        raise ConfigError("method.phases continue one model, so none may change its encoder.")
    if len({(planned.settings["metric"], *planned.settings["labels"]) for planned in iterations}) > 1:
        raise ConfigError(
            "method.overrides may not change model.typed: a student learns its teacher's labels."
        )
    if len({(planned.recipe.model.tagger, *planned.recipe.model.tag_columns) for planned in iterations}) > 1:
        raise ConfigError("model.tagger and model.tag_columns hold for a whole run. Set them under model.")
    if method.name != "self_training":
        check_averaged(recipe, {str(number): planned for number, planned in enumerate(iterations)})


def share_architecture(iterations: Sequence[Iteration]) -> bool:
    """Return whether the weights of one iteration's model fit those of all others."""
    models = ((planned.encoder_digest, planned.recipe.model) for planned in iterations)
    return len({(encoder, model.head, model.overlaps) for encoder, model in models}) == 1


def check_gold(recipe: Recipe, gold: Gold) -> None:
    """Refuse a recipe that needs a split, or rows in a language, which the gold lacks."""
    method = recipe.method
    check_fitted_on_dev(recipe, gold)
    if method.teacher and not gold.train.records:
        if method.name != "self_training" or recipe.task_info.reads_spans:
            raise ConfigError("This method or task needs gold. Add --set data.train=PATH.")
        if method.iterations and str(method.silver_size).endswith("x") and not method.min_silver:
            raise ConfigError(
                f"method.silver_size is {method.silver_size} the gold, and there is none. "
                "Give a number of units."
            )
    for number, phase in enumerate(method.phases, 1):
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


def check_fitted_on_dev(recipe: Recipe, gold: Gold) -> None:
    """Refuse a value that is to be fitted on dev if there is no dev split that can pick it."""
    for key in ("nudge", "multipliers"):
        if getattr(recipe.method, key) == "fit" and not gold.dev_picks:
            raise ConfigError(f"method.{key}=fit needs a dev set. Name data.dev, or give the value itself.")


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
