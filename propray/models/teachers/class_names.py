"""Makes a text classifier from class names. It is an ordinary cosine model, so a student can continue it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from propray.models.single import save_model
from propray.nn.batch import pack
from propray.nn.encoders import load_encoder
from propray.recipe.model import ModelConfig
from propray.recipe.tasks import TEXT_CLASSIFICATION
from propray.records import Record
from propray.tasks import build_task
from propray.tasks.from_records import encode_records


def class_sentence(name: str, description: str, template: str) -> str:
    """Return the text that stands for a class. Underscores in a name are read as spaces."""
    return description or template.replace("{}", name.replace("_", " "))


@torch.no_grad()
def write_nearest_class_model(
    sentences: Mapping[str, str], model: ModelConfig, settings: Mapping[str, Any], folder: Path
) -> None:
    """Write a model whose vector for each label is the embedding of that label's sentence."""
    task = build_task(TEXT_CLASSIFICATION.name, model, {**settings, "head": "cosine"})
    network: Any = task.network(load_encoder(model.encoder, model.revision), 0.0).eval()
    for vector, label in zip(network.class_vectors, settings["labels"], strict=True):
        windows = pack(encode_records(task, [Record(label, sentences[label])]).examples)
        # Names lie apart from the texts that they describe, so their mean is no centre for those.
        vector.copy_(functional.normalize(network.pool(windows).mean(0), dim=0))
    network.bias.zero_()
    base = {"encoder": model.encoder, "revision": model.revision}
    save_model(folder, TEXT_CLASSIFICATION.name, task, network, base)
