"""Exports a model as a plain transformers folder, where its head allows that."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.hf_cosine import as_two_layer_head, write_pooling_layer
from propray.models.hf_import import REGRESSION_PROBLEM_TYPE
from propray.nn.encoders import SAFE_LOADING, load_config, load_tokenizer, quiet_transformers
from propray.nn.pooling import FIRST_TOKEN
from propray.nn.pooling_files import load_pooling
from propray.recipe.tasks import SCORE, TASK_INFO, TaskInfo
from propray.recipe.values import NGRAMS

_OTHER_WAYS = "Export it with --to onnx or --to mlflow, or use propray.load"
# Where each family keeps the two layers of a text classifier's head.
_TEXT_HEADS = {
    "bert": ("bert.pooler.dense", "classifier"),
    "distilbert": ("pre_classifier", "classifier"),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert"), ("classifier.dense", "classifier.out_proj")),
}


def to_transformers(folder: Path, target: Path) -> list[str]:
    """Export the model to `target`, and return notes on how to call its pipeline."""
    description = model_folder.read_description(folder)
    settings, encoder = description["settings"], folder / model_folder.ENCODER
    task = TASK_INFO[description["task"]]
    if description["kind"] == NGRAMS:
        raise ConfigError("transformers has no n-gram models. Export it with --to python.")
    if description["kind"] != "single" or not task.hf_architecture:
        raise ConfigError(
            "transformers has no ensembles, chains, span classifiers or untrained teachers. Export it with "
            "--to mlflow, or use propray.load. --to onnx takes ensembles and chains too."
        )
    target.mkdir()
    usage = _usage(task, settings)
    if "classifier_tags" in description:
        shutil.copytree(encoder, target, dirs_exist_ok=True)
        return [usage, "This is the given teacher, with its own names for the labels."]
    with quiet_transformers():
        convert = _convert_tagger if task.finds_spans else _convert_text_model
        model, notes = convert(encoder, load_file(folder / model_folder.HEAD), settings)
        model.save_pretrained(target)
        tokenizer = load_tokenizer(str(encoder))
        tokenizer.model_max_length = settings["max_tokens"]
        tokenizer.save_pretrained(target)
    return [usage, *notes]


def _usage(task: TaskInfo, settings: dict[str, Any]) -> str:
    window = settings["max_tokens"]
    if task.finds_spans:
        unit = "text" if settings["unit"] == "row" else settings["unit"]
        options = f'aggregation_strategy="first", stride={window // 3}'
        return f"Call the pipeline on a {unit} at a time, with {options}."
    options = 'truncation=True, function_to_apply="none"' if task.scores_texts else "truncation=True"
    return f"Call the pipeline with {options}. It reads only the first {window} tokens."


def _load_with_new_head(
    model_class: Any, encoder: Path, labels: Sequence[str], **options: Any
) -> tuple[Any, set[str]]:
    """Load the encoder as `model_class`, and return it with the names of the weights that it lacked."""
    model, report = model_class.from_pretrained(
        encoder,
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
        trust_remote_code=False,
        output_loading_info=True,
        **SAFE_LOADING,
        **options,
    )
    return model, set(report["missing_keys"])


def _convert_tagger(encoder: Path, head: dict[str, Any], settings: dict[str, Any]) -> tuple[Any, list[str]]:
    if settings.get("overlaps") == "keep" and len(settings["labels"]) > 1:
        raise ConfigError(f"A transformers model has one tag per word, and this one several. {_OTHER_WAYS}.")
    if settings["head"] != "linear":
        raise ConfigError(
            "This model has a CRF, whose transition scores a transformers model has no place for. "
            f"{_OTHER_WAYS}; or train with --set model.head=linear."
        )
    tags = ["O", *(f"{role}-{label}" for label in settings["labels"] or ["SPAN"] for role in "BI")]
    model, missing = _load_with_new_head(AutoModelForTokenClassification, encoder, tags)
    if missing != {"classifier.weight", "classifier.bias"}:
        raise ConfigError(f"{type(model).__name__} has layers that this model's head lacks. {_OTHER_WAYS}.")
    point = settings["operating_point"]
    bias = head["projection.bias"] + point["bias"] * (torch.arange(len(tags)) > 0)
    model.classifier.load_state_dict({"weight": head["projection.weight"], "bias": bias})
    notes = []
    if point["gap"]:
        notes.append(
            f"The pipeline will not join spans across gaps of {point['gap']} characters, as propray does."
        )
    if point["punctuation"] != "none":
        notes.append("The pipeline will not take adjacent punctuation into spans, as propray does.")
    return model, notes


def _convert_text_model(
    encoder: Path, head: dict[str, Any], settings: dict[str, Any]
) -> tuple[Any, list[str]]:
    if settings["labels"]:
        problem = f"{'multi' if settings['independent'] else 'single'}_label_classification"
    else:
        # A regressor pools as the cosine head does.
        settings = {**settings, "head": "cosine", "labels": [SCORE], "tags": []}
        problem = REGRESSION_PROBLEM_TYPE
    config, labels = load_config(str(encoder), None), settings["labels"]
    family, is_cosine = config.model_type, settings["head"] == "cosine"
    if family not in _TEXT_HEADS or settings["tags"] or settings.get("tagger_labels"):
        raise ConfigError(
            f"Only a text classifier without tag inputs, on {', '.join(_TEXT_HEADS)}, has a head that "
            f"transformers has too. {_OTHER_WAYS}."
        )
    pooling = load_pooling(str(encoder))
    if pooling and not pooling.is_only(FIRST_TOKEN):
        steps = [*pooling.modes, *(type(layer).__name__ for layer in pooling.layers)]
        raise ConfigError(
            f"This model's encoder has the pooling {' + '.join(steps)}, and a transformers classifier can "
            f"only take the mean or the first token. {_OTHER_WAYS}."
        )
    options: dict[str, Any] = {"problem_type": problem}
    if is_cosine:
        options["n_layers" if family == "distilbert" else "num_hidden_layers"] = config.num_hidden_layers + 1
    model, _ = _load_with_new_head(AutoModelForSequenceClassification, encoder, labels, **options)
    notes = []
    if is_cosine:
        write_pooling_layer(model, head["center"], takes_mean=not pooling)
        head = as_two_layer_head(head, uses_relu=family == "distilbert")
        notes.append("Its last layer does the pooling. Run it in fp32, and do not train it further.")
    if (threshold := settings["operating_point"].get("threshold", 0.5)) != 0.5:
        is_shifted = torch.tensor([settings["positive"] in (None, label) for label in labels])
        head["projection.bias"] -= math.log(threshold / (1 - threshold)) * is_shifted
        notes.append(
            f"The scores are shifted so that 0.5 decides as propray's threshold of {threshold} does."
        )
    for propray_name, hf_name in zip(("dense", "projection"), _TEXT_HEADS[family], strict=True):
        model.get_submodule(hf_name).load_state_dict(
            {key: head[f"{propray_name}.{key}"] for key in ("weight", "bias")}
        )
    return model, notes
