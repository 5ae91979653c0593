"""Makes a model folder of a transformers classifier of tokens or of texts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.formats.token_tags import role_and_label
from propray.metrics.labels import positive_of
from propray.models import folder as model_folder
from propray.nn import encoders
from propray.recipe.tasks import TaskInfo
from propray.store.files import write_json
from propray.tasks.tagging.decoding import Point

_LONGEST_WINDOW = 512

Outputs = list[tuple[str, str | None]]
"""The role and label of each of a classifier's outputs. That of a text classifier has no role."""


def classifier_outputs(name: str, trusted: bool) -> tuple[TaskInfo, Outputs, bool]:
    """With its task, and whether each output has its own sigmoid."""
    task, config = encoders.classifier_config(name, trusted)
    names = [config.id2label[index] for index in range(config.num_labels)]
    if task.labels_texts:
        several = config.problem_type == "multi_label_classification" or len(names) == 1
        return task, [("", own) for own in names], several
    if all(own.startswith("LABEL_") for own in names):
        raise ConfigError(
            f"{name} calls its outputs {', '.join(names)}, and none of them O. "
            "Name them O, B-X and I-X under id2label in its config.json."
        )
    return task, list(map(role_and_label, names)), False


def import_classifier(
    name: str,
    folder: Path,
    trusted: bool,
    settings: Mapping[str, Any] | None = None,
    renames: Mapping[str, str | None] | None = None,
) -> None:
    """It takes the labels, unit and metric of a run's `settings`. A label renamed to None is dropped."""
    task, outputs, several = classifier_outputs(name, trusted)
    classifier = encoders.load_classifier(name, trusted)
    tokenizer = encoders.load_tokenizer(name, None, trusted)
    with encoders.quiet():
        classifier.save_pretrained(folder / model_folder.ENCODER)
        tokenizer.save_pretrained(folder / model_folder.ENCODER)
    labels = sorted({label for _, label in outputs if label})
    renamed = [(role, (renames or {}).get(label, label) if label else None) for role, label in outputs]
    if task.finds_spans:
        own = dict(settings or {"labels": labels, "unit": "row", "metric": "exact"})
        # As the transformers pipeline decodes, which also leaves touching spans apart.
        own.update(operating_point=asdict(Point(decoder="argmax", gap=-1)), overlaps="shortest")
        folded = [
            _tag(*both, own["labels"], label) for both, (_, label) in zip(renamed, outputs, strict=True)
        ]
    else:
        own = {**(settings or _text_settings(labels, several)), "tags": [], "tagger_labels": []}
        folded = [own["labels"].index(label) if label else -1 for _, label in renamed]
    window = min(encoders.longest_input(classifier.config) or _LONGEST_WINDOW, _LONGEST_WINDOW)
    description = {
        "format": model_folder.FORMAT,
        "kind": "single",
        "task": task.name,
        "classifier_tags": folded,
    }
    write_json(
        folder / model_folder.SETTINGS,
        {**description, "settings": {**own, "head": "linear", "max_tokens": window}},
    )


def _tag(role: str, label: str | None, labels: Sequence[str], original: str | None) -> int:
    if role == "O" or (original is not None and label is None):
        return 0
    return 2 * (labels.index(label) if label and labels else 0) + 2 - (role in "BSU")


def _text_settings(labels: list[str], several: bool) -> dict[str, Any]:
    positive = None if several else positive_of(dict.fromkeys(labels, 1))
    return {
        "labels": labels,
        "independent": several,
        "shares": [1 / len(labels)] * len(labels),
        "class_weights": [1.0] * len(labels),
        "unit": "row",
        "metric": "f1" if positive else "macro-f1",
        "positive": positive,
        "long_text": "windows",
        "tag_columns": [],
        "operating_point": {"threshold": 0.5} if several or positive else {},
    }
