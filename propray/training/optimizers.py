"""Optimisers and the learning-rate schedule."""

import torch
from torch import nn

from propray.nn.pooling import PRETRAINED
from propray.recipe.train import Train


def make_optimizer(network: nn.Module, train: Train) -> torch.optim.Optimizer:
    """Build the optimiser. The head can have its own learning rate, and biases and norms do not decay."""
    groups = []
    for in_encoder, lr in ((True, train.lr), (False, train.head_lr or train.lr)):
        for is_matrix, decay in ((True, train.weight_decay), (False, 0.0)):
            parameters = [
                parameter
                for name, parameter in network.named_parameters()
                if parameter.requires_grad
                and name.startswith(PRETRAINED) == in_encoder
                and (parameter.ndim > 1) == is_matrix
            ]
            groups.append({"params": parameters, "lr": lr, "peak_lr": lr, "weight_decay": decay})
    if train.optimizer == "sgd":
        return torch.optim.SGD(
            groups, momentum=train.momentum, fused=next(network.parameters()).is_cuda or None
        )
    return torch.optim.AdamW(groups, fused=True)


def set_learning_rate(optimizer: torch.optim.Optimizer, train: Train, step: int, steps: int) -> None:
    """Set the learning rate for a step, counted from 0.

    The rate follows from the step alone, so there is no scheduler to checkpoint.
    """
    warmup = int(train.warmup * steps)
    if step < warmup:
        factor = (step + 1) / warmup
    else:
        factor = (steps - step) / (steps - warmup) if train.schedule == "linear" else 1.0
    for group in optimizer.param_groups:
        group["lr"] = group["peak_lr"] * factor
