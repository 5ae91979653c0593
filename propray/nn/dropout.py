"""Dropout for CPUs, where torch's own spends a twentieth of a training step on drawing random numbers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.replacing import replace_layers

_LEVELS = 2**16


def drop_values(inputs: Tensor, share: float) -> Tensor:
    """Zero this share of the values at random, and scale up the others. `torch.manual_seed` seeds it."""
    if not (inputs.is_cpu and 0 < share < 1):
        return functional.dropout(inputs, share)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(inputs.numel() // 4 + 1)
    is_kept = bits.view(np.uint16)[: inputs.numel()] >= round(share * _LEVELS)
    factors = torch.from_numpy(is_kept * np.float32(1 / (1 - share)))
    return inputs * factors.view(inputs.shape).to(inputs.dtype)


class Dropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        return drop_values(inputs, self.p) if self.training else inputs


def replace_dropout(network: nn.Module) -> None:
    replace_layers(network, nn.Dropout, lambda layer: Dropout(layer.p).train(layer.training))
