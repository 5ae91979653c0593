"""Co-training: each student learns from the running prediction on the pool, and is then blended into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from propray.controller.stages.keys import StageKeys, Weights
from propray.gold.subset import GoldSubset
from propray.models.folder import ANY_LANGUAGE
from propray.recipe.method import Round


def co_training(stages: StageKeys) -> list[dict[str, Any]]:
    """Run co-training, and return the teacher's entry followed by that of the blend after each round.

    The control of a round is two-stage training: the teacher, trained further on gold.
    """
    method, gold = stages.plan.recipe.method, stages.plan.gold
    teacher = stages.train(0, subset=GoldSubset(("train",)))
    members, entries = [teacher], [stages.evaluate(teacher)]
    rounds = [method.round_at(number) for number in range(1, method.iterations + 1)]
    silver = stages.predict(teacher, 1) if rounds else None
    for number, current_round in enumerate(rounds, 1):
        assert silver is not None
        sample = (method.translated_rows, number) if method.translated_rows else None
        student = stages.train(
            number, silver, subset=GoldSubset(languages=tuple(current_round.languages), sample=sample)
        )
        members.append(student)
        weights, trend = blend_weights(rounds[:number], stages.plan.languages)
        entries.append(stages.evaluate(stages.average(members, weights, trend, student)))
        if method.control is True:
            second_stage_gold = GoldSubset(("in_language",) if gold.in_language else ("train",))
            entries[-1]["control"] = stages.evaluate(stages.second_stage(student, teacher, second_stage_gold))
        if number < len(rounds):
            silver = stages.blend(silver, student, current_round)
    return entries


def blend_weights(rounds: Sequence[Round], languages: Sequence[str]) -> tuple[Weights, Weights]:
    """Return the models' weights in the blend, and in its mean change per round.

    Each maps a language to a list with one weight for the teacher and one for each student.
    """
    one_hot = np.eye(len(rounds) + 1)
    weights, trend = {}, {}
    for language in [ANY_LANGUAGE, *languages]:
        blend, changes = one_hot[0], 0
        for number, current_round in enumerate(rounds, 1):
            if not current_round.languages or language in current_round.languages:
                blend = (1 - current_round.weight) * blend + current_round.weight * one_hot[number]
                changes += 1
        weights[language], trend[language] = blend.tolist(), ((blend - one_hot[0]) / max(1, changes)).tolist()
    return weights, trend
