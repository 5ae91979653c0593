"""Linear layers in int8 on CPU, through the oneDNN kernels that ship with torch."""

import numpy as np
import torch
from torch import Tensor, nn

from propray.arrays import Ragged
from propray.nn.batch import pack
from propray.nn.flat_encoders import encode_tokens

# Without VNNI the kernel adds pairs of products in 16 bits, which full 8-bit inputs would overflow.
_LEVELS = 127


@torch.no_grad()
def smoothing_factors(encoder: nn.Module, vocabulary: int) -> dict[nn.Module, Tensor]:
    """Return, for each layer that widens the hidden state, factors that scale down its outlier channels.

    Those few huge input channels would take up most of a token's quantisation levels. They are the same for
    any text, so fixed tokens find them. The square root shares the error between inputs and weights, as in
    SmoothQuant.
    """
    factors = {}

    def measure(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        channel_rms = inputs[0].flatten(0, -2).square().mean(0).sqrt()
        factors[layer] = (channel_rms / channel_rms.median().clamp_min(1e-12)).clamp_min(1).rsqrt()

    linears = [layer for layer in encoder.modules() if type(layer) is nn.Linear]
    hooks = [
        linear.register_forward_pre_hook(measure)
        for linear in linears
        if linear.out_features > linear.in_features
    ]
    tokens = np.linspace(0, min(vocabulary, 5000) - 1, 48).astype(np.int64)
    encode_tokens(encoder, pack({"input_ids": Ragged.from_table(tokens[None])}))
    for hook in hooks:
        hook.remove()
    return factors


class Int8Linear(nn.Module):
    """A linear layer that computes in int8.

    Weights are scaled per output channel and inputs per token, so a row does not depend on its batch.
    """

    def __init__(self, linear: nn.Linear, shrink: Tensor | None = None) -> None:
        """Quantise `linear`. Each input channel is multiplied by `shrink`, and its weights divided by it."""
        super().__init__()
        self.shrink = shrink
        weight = linear.weight.detach().float() / (1 if shrink is None else shrink)
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / 127
        self.packed = torch.ops.onednn.qlinear_prepack(
            (weight / self.scales[:, None]).round().to(torch.int8), None
        )
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.sums = weight.sum(1)
        self.bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        if self.shrink is not None:
            rows = rows * self.shrink
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp_min_(1e-12) / _LEVELS
        # Centring the levels on zero keeps the weights' rounding errors from adding up.
        zero = _LEVELS // 2
        # These steps vectorise, which addcdiv and a cast straight to uint8 do not.
        levels = (rows * step.reciprocal()).add_(0.5 - low / step).to(torch.int8).view(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            zero,
            self.packed,
            self.scales,
            self.zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        torch.addcmul(self.bias, outputs, step, out=outputs).addcmul_(low + zero * step, self.sums)
        return outputs.reshape(*inputs.shape[:-1], -1)
