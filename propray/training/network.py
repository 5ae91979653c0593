"""The network that a training starts from."""

from typing import Any

import torch
from torch import nn

from propray.models.single import load_network
from propray.nn.encoders import load_encoder, quiet_transformers
from propray.paths import AnyPath, local_copy
from propray.recipe.model import ModelConfig
from propray.recipe.train import Train
from propray.tasks.base import Task


def initial_network(
    task: Task, model: ModelConfig, train: Train, device: torch.device, warm_start: AnyPath | None = None
) -> nn.Module:
    """Build the network on `device`, from the model `warm_start` or else from the pretrained encoder."""
    dropouts = (train.dropout, train.attention_dropout)
    network: Any
    if warm_start:
        with local_copy(warm_start) as folder:
            network = load_network(task, folder, dropouts)
    else:
        network = task.network(load_encoder(model.encoder, model.revision, dropouts), train.dropout)
    network.encoder.get_input_embeddings().requires_grad_(not train.freeze_embeddings)
    if device.type == "cpu" and train.precision == "bf16":
        # The fused kernel's backward pass is slow here: it makes a call to oneDNN per head and row.
        with quiet_transformers():
            network.encoder.set_attn_implementation("eager")
    return network.to(device)
