"""Co-training: each student learns from the running prediction on the pool, and is then blended into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from propray.controller.stages.keys import StageKeys, Weights
from propray.gold.subset import GoldSubset
from propray.models.folder import ANY_LANGUAGE
from propray.recipe.method import Round


def co_training(stages: StageKeys) -> list[dict[str, Any]]:
    """The teacher's entry, then that of the blend after each round. A control is two-stage training."""
    method, gold = stages.plan.recipe.method, stages.plan.gold
    teacher = stages.train(0, subset=GoldSubset(("train",)))
    members, entries = [teacher], [stages.evaluate(teacher)]
    rounds = [method.round_at(number) for number in range(1, method.iterations + 1)]
    silver = stages.predict(teacher, 1) if rounds else None
    for number, own in enumerate(rounds, 1):
        assert silver is not None
        sample = (method.translated_rows, number) if method.translated_rows else None
        student = stages.train(
            number, silver, subset=GoldSubset(languages=tuple(own.languages), sample=sample)
        )
        members.append(student)
        weights, trend = moving_average(rounds[:number], stages.plan.languages)
        entries.append(stages.evaluate(stages.average(members, weights, trend, student)))
        if method.control is True:
            second = GoldSubset(("in_language",) if gold.in_language else ("train",))
            entries[-1]["control"] = stages.evaluate(stages.second_stage(student, teacher, second))
        if number < len(rounds):
            silver = stages.blend(silver, student, own)
    return entries


def moving_average(rounds: Sequence[Round], languages: Sequence[str]) -> tuple[Weights, Weights]:
    """By language, the weights of the teacher and each student in the blend, and in its mean change."""
    alone = np.eye(len(rounds) + 1)
    weights, trend = {}, {}
    for language in [ANY_LANGUAGE, *languages]:
        blend, changes = alone[0], 0
        for number, own in enumerate(rounds, 1):
            if not own.languages or language in own.languages:
                blend, changes = (1 - own.weight) * blend + own.weight * alone[number], changes + 1
        weights[language], trend[language] = blend.tolist(), ((blend - alone[0]) / max(1, changes)).tolist()
    return weights, trend
