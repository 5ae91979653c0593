"""Makes a text classifier from class names. It is an ordinary cosine model, so a student can continue it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from propray.models.single import new_network, save_model
from propray.nn.batch import pack
from propray.recipe.model import ModelConfig
from propray.recipe.tasks import TEXT_CLASSIFICATION
from propray.records import Record
from propray.tasks import build_task
from propray.tasks.base import Task
from propray.tasks.from_records import encode_records

_UNRELATED_TEXTS = (
    "The train to the coast leaves at seven.",
    "Add the flour and stir until the dough is smooth.",
    "Why does my laptop keep restarting?",
    "She scored twice in the second half.",
    "Shares fell after the company cut its forecast.",
    "The patient was given antibiotics for a week.",
    "I loved this film, and the music most of all.",
    "Please reset your password before Friday.",
    "Heavy rain is expected in the north tomorrow.",
    "The court ruled that the law was unconstitutional.",
    "Whales migrate thousands of miles each year.",
    "The temple was built in the ninth century.",
    "How much does a double room cost?",
    "Prove that the sum of two odd numbers is even.",
    "My daughter starts school next month.",
    "These shoes are too small and fell apart quickly.",
)
_MAX_UNRELATED_COSINE = 0.2
"""Unrelated texts have a mean cosine of 0.04 under MiniLM, which needs no centre, and of 0.73 under e5."""


def class_sentence(name: str, description: str, template: str) -> str:
    """Return the text that stands for a class. Underscores in a name are read as spaces."""
    return description or template.replace("{}", name.replace("_", " "))


@torch.no_grad()
def write_nearest_class_model(
    sentences: Mapping[str, str], model: ModelConfig, settings: Mapping[str, Any], folder: Path
) -> None:
    """Write a model whose vector for each label is the embedding of that label's sentence."""
    task = build_task(TEXT_CLASSIFICATION.name, model, {**settings, "head": "cosine"})
    network = new_network(task, model).eval()
    # Names lie apart from the texts that they describe, so their own mean is no centre for those.
    network.center.copy_(_shared_part(_embed(_UNRELATED_TEXTS, task, network)))
    names = _embed([sentences[label] for label in settings["labels"]], task, network)
    network.class_vectors.copy_(functional.normalize(names - network.center))
    network.bias.zero_()
    base = {"encoder": model.encoder, "revision": model.revision}
    save_model(folder, TEXT_CLASSIFICATION.name, task, network, base)


def _embed(texts: Sequence[str], task: Task, network: Any) -> Tensor:
    windows = (pack(encode_records(task, [Record("", text)]).examples) for text in texts)
    return torch.stack([network.pool(batch).mean(0) for batch in windows])


def _shared_part(embeddings: Tensor) -> Tensor:
    """Return the mean of some unrelated texts' embeddings if they point the same way, and otherwise zero.

    A shared direction squeezes all cosines together, which makes the probabilities flat, and gives nearly
    every text to the name that lies closest to it.
    """
    cosines = 1 - torch.pdist(functional.normalize(embeddings)).square() / 2
    return embeddings.mean(0) * (cosines.mean() > _MAX_UNRELATED_COSINE)
