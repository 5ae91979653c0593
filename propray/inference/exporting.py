"""Makes a plain transformers folder of a model, where its head allows that."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForTokenClassification

from propray.errors import ConfigError
from propray.inference import folder as layout
from propray.nn.encoders import load_tokenizer, quiet

_OTHER_WAYS = "Export it with --to mlflow, or use propray.load"


def to_transformers(folder: Path, target: Path) -> list[str]:
    """Gives the ways in which the pipeline's spans will differ."""
    description = layout.read_description(folder)
    settings, encoder = description["settings"], folder / layout.ENCODER
    target.mkdir()
    if (folder / layout.CARD).is_file():
        shutil.copy(folder / layout.CARD, target)
    if "classifier_tags" in description:
        shutil.copytree(encoder, target, dirs_exist_ok=True)
        return ["This is the given teacher, with its own names for the labels."]
    if settings["head"] != "linear":
        raise ConfigError(
            "This model has a CRF, whose transition scores a transformers model has no place for. "
            f"{_OTHER_WAYS}; or train with --set model.head=linear."
        )
    tags = ["O", *(f"{role}-{label}" for label in settings["labels"] or ["SPAN"] for role in "BI")]
    with quiet():
        model, report = AutoModelForTokenClassification.from_pretrained(
            encoder,
            id2label=dict(enumerate(tags)),
            label2id={tag: index for index, tag in enumerate(tags)},
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if set(report["missing_keys"]) != {"classifier.weight", "classifier.bias"}:
            raise ConfigError(
                f"{type(model).__name__} has layers that this model's head lacks. {_OTHER_WAYS}."
            )
        head, point = load_file(folder / layout.HEAD), settings["operating_point"]
        bias = head["projection.bias"] + point["bias"] * (torch.arange(len(tags)) > 0)
        model.classifier.load_state_dict({"weight": head["projection.weight"], "bias": bias})
        model.save_pretrained(target)
        tokenizer = load_tokenizer(str(encoder))
        tokenizer.model_max_length = settings["max_tokens"]
        tokenizer.save_pretrained(target)
    notes = [
        f'Use the pipeline with aggregation_strategy="first", a {settings["unit"]} at a time, and a '
        f"stride past {settings['max_tokens']} tokens. It picks each word's tag alone, so some spans differ."
    ]
    if point["gap"]:
        notes.append(
            f"The pipeline will not join spans across gaps of {point['gap']} characters, as propray does."
        )
    if point["punctuation"] != "none":
        notes.append("The pipeline will not take adjacent punctuation into spans, as propray does.")
    return notes
