"""Imports a transformers token classifier, text classifier or regression model as a model folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from propray.errors import ConfigError, first_few
from propray.formats.annotations.token_tags import role_and_label
from propray.metrics.labels import choose_positive_class
from propray.models import folder as model_folder
from propray.nn import encoders
from propray.recipe.tasks import REGRESSION, TaskInfo
from propray.store.files import write_json
from propray.tasks.tagging.decoding import Point

REGRESSION_PROBLEM_TYPE = "regression"
_LONGEST_WINDOW = 512
# Such a model has learned to score a text from its start, which is all that transformers gives it.
_REGRESSION_SETTINGS: dict[str, Any] = {
    "labels": [],
    "unit": "row",
    "metric": "spearman",
    "long_text": "start",
    "operating_point": {},
}

Outputs = list[tuple[str, str | None]]
"""The role (such as B, I or O) and label of each of a classifier's outputs. Text labels have no role."""


def classifier_outputs(
    name: str, trusted: bool, wanted: TaskInfo | None = None
) -> tuple[TaskInfo, Outputs, bool]:
    """Return the classifier's task, its outputs, and whether each output has its own sigmoid.

    A single output for a whole text is a score or a label's logit, whichever the `wanted` task needs. Without
    one it is a score if the `problem_type` is `regression`, as it is for transformers' pipeline.
    """
    task, config = encoders.classifier_config(name, trusted)
    names = [config.id2label[index] for index in range(config.num_labels)]
    if task.labels_texts:
        if len(names) == 1 and (
            wanted.scores_texts if wanted else config.problem_type == REGRESSION_PROBLEM_TYPE
        ):
            return REGRESSION, [("", None)], False
        if len(names) > 1 and config.problem_type == REGRESSION_PROBLEM_TYPE:
            raise ConfigError(
                f"{name} is a regression model with {len(names)} outputs ({first_few(names)}), and propray "
                "writes one score for each model. Save a copy whose last layer has only the output that you "
                "need, or one copy for each and name them with --model NAME=MODEL."
            )
        multi_label = config.problem_type == "multi_label_classification" or len(names) == 1
        return task, [("", output_name) for output_name in names], multi_label
    if all(output_name.startswith("LABEL_") for output_name in names):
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
    wanted: TaskInfo | None = None,
) -> None:
    """Write the classifier `name` to `folder` as a propray model.

    It takes the labels, unit and metric of a run's `settings`, if any. A label renamed to None is dropped.
    """
    task, outputs, multi_label = classifier_outputs(name, trusted, wanted)
    classifier = encoders.load_classifier(name, trusted)
    tokenizer = encoders.load_tokenizer(name, None, trusted)
    with encoders.quiet_transformers():
        classifier.save_pretrained(folder / model_folder.ENCODER)
        tokenizer.save_pretrained(folder / model_folder.ENCODER)
    labels = sorted({label for _, label in outputs if label})
    renamed = [(role, (renames or {}).get(label, label) if label else None) for role, label in outputs]
    if task.finds_spans:
        task_settings = dict(settings or {"labels": labels, "unit": "row", "metric": "exact"})
        # Decode as the transformers pipeline does, which also leaves touching spans apart.
        task_settings.update(operating_point=asdict(Point(decoder="argmax", gap=-1)), overlaps="shortest")
        classifier_tags = [
            _tag_index(role, label, task_settings["labels"], original)
            for (role, label), (_, original) in zip(renamed, outputs, strict=True)
        ]
    elif task.scores_texts:
        task_settings, classifier_tags = dict(settings or _REGRESSION_SETTINGS), [0]
    else:
        task_settings = {**(settings or _text_settings(labels, multi_label)), "tags": [], "tagger_labels": []}
        classifier_tags = [task_settings["labels"].index(label) if label else -1 for _, label in renamed]
    window = min(encoders.longest_input(classifier.config) or _LONGEST_WINDOW, _LONGEST_WINDOW)
    description = {
        "format": model_folder.FORMAT if settings else model_folder.FIRST_FORMAT,
        "kind": "single",
        "task": task.name,
        "classifier_tags": classifier_tags,
    }
    write_json(
        folder / model_folder.SETTINGS,
        {**description, "settings": {**task_settings, "head": "linear", "max_tokens": window}},
    )


def _tag_index(role: str, label: str | None, labels: Sequence[str], original: str | None) -> int:
    """Return an output's tag in the numbering of `nn.crf`. An output whose label was dropped becomes O."""
    if role == "O" or (original is not None and label is None):
        return 0
    begin_tag = 1 + 2 * (labels.index(label) if label and labels else 0)
    return begin_tag if role in "BSU" else begin_tag + 1


def _text_settings(labels: list[str], multi_label: bool) -> dict[str, Any]:
    positive = None if multi_label else choose_positive_class(dict.fromkeys(labels, 1))
    return {
        "labels": labels,
        "independent": multi_label,
        "shares": [1 / len(labels)] * len(labels),
        "class_weights": [1.0] * len(labels),
        "unit": "row",
        "metric": "f1" if positive else "macro-f1",
        "positive": positive,
        "long_text": "windows",
        "tag_columns": [],
        "operating_point": {"threshold": 0.5} if multi_label or positive else {},
    }
