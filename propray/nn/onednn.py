"""Floating-point linear layers on x86-64 CPUs, whose weights are laid out for oneDNN only once."""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 512


def packable(dtype: torch.dtype) -> bool:
    """Return whether `PackedLinear` supports this dtype on this CPU."""
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _USUAL_ROWS)
        self.bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")
