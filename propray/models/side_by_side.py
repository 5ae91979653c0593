"""Several named models that read the same rows, and each write their own columns. It imports no torch."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import pyarrow as pa

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.base import ModelInfo, Predictor, Work
from propray.paths import AnyPath
from propray.recipe.tasks import SCORE, TASK_INFO
from propray.record_columns import with_columns
from propray.records import ANSWERED_BY, CONFIDENCE, RANKING_SCORE

KIND = "side_by_side"
NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)
_SUMMED_COUNTS = ("tokens", "padding", "dropped_quotes")
"""The other counts are of rows, which all members share, so the highest member's stands for them."""


def write_side_by_side(folder: AnyPath, models: Mapping[str, AnyPath]) -> None:
    """Write a model folder that holds a copy of each model under its name."""
    for name in models:
        if not NAME.fullmatch(name) or name == "input":
            raise ConfigError(
                f"A model cannot be named {name!r}. Use letters, digits and underscores, start with a "
                "letter, and avoid `input`, which is the prefix of the input's own columns."
            )
    model_folder.assemble(folder, {"kind": KIND}, models)


def predicted_columns(folder: AnyPath) -> list[str]:
    """Return the columns that hold the predictions of a single model, an ensemble or a chain."""
    columns: list[str] = []
    for description in model_folder.descriptions_in_order(folder):
        if TASK_INFO[description["task"]].labels_texts:
            columns += ["labels" if description["settings"]["independent"] else "label", "probs", CONFIDENCE]
        elif TASK_INFO[description["task"]].scores_texts:
            columns.append(SCORE)
        elif "spans" not in columns:
            columns.insert(0, "spans")
        if description.get("ranking"):
            columns.append(RANKING_SCORE)
        if description["kind"] == model_folder.CASCADE and ANSWERED_BY not in columns:
            columns.append(ANSWERED_BY)
    return columns


class SideBySide:
    """A predictor that gives each member the same rows, and prefixes its columns with its name."""

    def __init__(self, members: Mapping[str, Predictor], columns: Mapping[str, Sequence[str]]) -> None:
        self._members, self._columns = members, columns
        label_columns = {
            f"{name}_{column}": f"{name}: "
            for name, member in members.items()
            for column in columns[name]
            if column in member.info.label_columns
        }
        span_columns = [f"{name}_spans" for name in members if "spans" in columns[name]]
        score_columns = [f"{name}_{SCORE}" for name in members if SCORE in columns[name]]
        info = ModelInfo("", {}, (), label_columns, span_columns, score_columns)
        self.info = info.also_reading(list(members.values()))

    def prepare(self, rows: pa.Table) -> tuple[pa.Table, dict[str, Any]]:
        return rows, {name: member.prepare(rows) for name, member in self._members.items()}

    def compute(self, prepared: tuple[pa.Table, dict[str, Any]], work: Work) -> tuple[pa.Table, Any]:
        rows, parts = prepared
        works = {name: replace(work, counts=Counter()) for name in self._members}
        return rows, {
            name: (member.compute(parts[name], works[name]), works[name])
            for name, member in self._members.items()
        }

    def finish(self, computed: tuple[pa.Table, dict[str, Any]], work: Work) -> pa.Table:
        rows, parts = computed
        for name, (part, own) in parts.items():
            predicted = self._members[name].finish(part, own)
            rows = with_columns(rows, {f"{name}_{key}": predicted[key] for key in self._columns[name]})
            for key, count in own.counts.items():
                work.counts[key] = (
                    work.counts[key] + count if key in _SUMMED_COUNTS else max(work.counts[key], count)
                )
        return rows

    def score(self, prepared: Any, work: Work) -> NoReturn:
        raise ConfigError("Models that run side by side have no one score. Name a single model.")
