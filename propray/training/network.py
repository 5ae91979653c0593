"""The network that a training starts from."""

from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from propray.models.single import load_network, new_network
from propray.nn.dropout import replace_dropout
from propray.nn.flat_encoders import compile_layers, takes_flat_batches, use_flat_batches
from propray.paths import AnyPath, local_copy
from propray.recipe.model import ModelConfig
from propray.recipe.train import Train
from propray.tasks.base import Task
from propray.training.distributed import ProcessGroup

_COMPILE_FROM_PASSES = 10_000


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
        network = new_network(task, model, dropouts)
    network.encoder.get_input_embeddings().requires_grad_(not train.freeze_embeddings)
    use_flat_batches(network.encoder, device, torch.bfloat16 if train.precision == "bf16" else torch.float32)
    if device.type == "cpu":
        replace_dropout(network)
    return network.to(device)


def compile_for_training(network: Any, device: torch.device, passes: int) -> None:
    """Compile the encoder's layers, if this many forward passes win back the time that it takes."""
    if passes >= _COMPILE_FROM_PASSES and takes_flat_batches(network.encoder):
        stacks = (module for module in network.encoder.modules() if isinstance(module, nn.ModuleList))
        compile_layers(next(stacks), device, training=True)


def distribute(network: Any, group: ProcessGroup) -> DistributedDataParallel:
    """Wrap the network so that workers exchange its gradients."""
    # A search for unused parameters waits for the device. Of the known encoders, only a pooler is unused.
    is_known = takes_flat_batches(network.encoder)
    if is_known and (pooler := getattr(network.encoder, "pooler", None)):
        pooler.requires_grad_(False)
    return DistributedDataParallel(
        network, process_group=group.gradients, find_unused_parameters=not is_known
    )
