"""Scores a transformers export with transformers' own pipeline, and writes the result into its card."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers

from propray.deploy import card
from propray.deploy.comparison import HeldOut, score_export
from propray.errors import ConfigError
from propray.formats.annotations.token_tags import role_and_label
from propray.models.folder import read_description
from propray.models.hf_export import to_transformers
from propray.models.term_overlay import KEY as OVERLAY
from propray.nn.encoders import SAFE_LOADING, quiet_transformers
from propray.recipe.tasks import SCORE, TASK_INFO
from propray.records import Record
from propray.text.units import units


def to_scored_transformers(
    model: Path, target: Path, gold: HeldOut | None
) -> tuple[list[str], dict[str, Any]]:
    """Export the model to `target`. Return notes for the user, and the figures that its card gives."""
    if OVERLAY in read_description(model):
        raise ConfigError(
            "This model also matches a list of terms, which a transformers model cannot hold. Export it with "
            "--to onnx or --to mlflow, or train it with method.teacher.overlay=false."
        )
    usage, figures = to_transformers(model, target), {}
    if gold:
        with quiet_transformers(), warnings.catch_warnings(action="ignore"):
            figures = score_export(model, _Pipeline(target, read_description(model)), gold)
    return card.write_transformers_card(model, target, figures, usage), figures


class _Pipeline:
    """The pipeline, called as the card advises. Its predictions get the model's names for the labels."""

    def __init__(self, folder: Path, description: Mapping[str, Any]) -> None:
        self._task, self._settings = TASK_INFO[description["task"]], description["settings"]
        load: Any = transformers.pipeline
        self._pipeline = load(self._task.pipeline_tag, str(folder), model_kwargs={**SAFE_LOADING})
        self._pipeline.tokenizer.model_max_length = self._settings["max_tokens"]
        names = self._pipeline.model.config.id2label
        tags = description.get("classifier_tags") or range(len(names))
        self._tag_of_output = {names[index]: tag for index, tag in enumerate(tags)}

    def __call__(self, record: Record) -> dict[str, Any]:
        if self._task.finds_spans:
            return {"spans": self._spans(record)}
        if self._task.scores_texts:
            return {SCORE: self._pipeline(record.text, truncation=True, function_to_apply="none")[0]["score"]}
        probs: dict[str, float] = defaultdict(float)
        for output in self._pipeline(record.text, truncation=True, top_k=None):
            if (tag := self._tag_of_output[output["label"]]) >= 0:
                probs[self._settings["labels"][tag]] += output["score"]
        if self._settings["independent"]:
            return {"labels": [label for label in probs if probs[label] >= 0.5], "probs": probs}
        return {"label": max(probs, key=probs.__getitem__), "probs": probs}

    def _spans(self, record: Record) -> list[dict[str, Any]]:
        settings = self._settings
        labels = {
            role_and_label(name)[1]: (settings["labels"] or [None])[(tag - 1) // 2]
            for name, tag in self._tag_of_output.items()
            if tag
        }
        return [
            {
                "start": start + entity["start"],
                "end": start + entity["end"],
                "label": labels[entity["entity_group"]],
                "score": float(entity["score"]),
            }
            for start, end in units(record.text, settings["unit"], record.lang)
            for entity in self._pipeline(
                record.text[start:end], aggregation_strategy="first", stride=settings["max_tokens"] // 3
            )
            if entity["entity_group"] in labels and entity["start"] < entity["end"]
        ]
