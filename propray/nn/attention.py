"""Self-attention within the rows of a flat batch. It is the only part of a layer that knows of rows."""

import functools
import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from propray.nn.batch import Segments
from propray.nn.dropout import drop_values

IMPLEMENTATION = "propray_flat"
"""The name under which transformers' encoders can call `attend`."""
_KERNEL_TOLERANCE = 0.05
_SHORT_ROW = 64
_checked_kernels: set[tuple[torch.dtype, int, int | None]] = set()
"""The dtypes, head widths and reaches for which CUDA's variable-length kernel agreed with the plain path."""


def attend(
    query: Tensor, key: Tensor, value: Tensor, rows: Segments, dropout: float = 0.0, reach: int | None = None
) -> Tensor:
    """Return each token's attention over its row. All four are (tokens, heads, head width).

    With a `reach`, a token sees only those that are at most so many positions away.
    """
    if query.is_cuda and not dropout and (value.dtype, value.shape[2], reach) in _checked_kernels:
        # Under autocast, rotary embeddings leave queries and keys in fp32.
        return _attend_unpadded(query.to(value.dtype), key.to(value.dtype), value, rows, reach)
    # A compiled layer needs a further graph for each test of a length, so a GPU must not reach this one.
    if value.is_cpu:
        # The CPU's fused kernel has no dropout, and its backward pass is slow on short rows and in bf16.
        is_slow = value.requires_grad and (rows.mask.shape[1] <= _SHORT_ROW or value.dtype == torch.bfloat16)
        if dropout or is_slow:
            return _attend_with_products(query, key, value, rows, dropout, reach)
    return _attend_padded(query, key, value, rows, dropout, reach)


def avoid_cudnn() -> None:
    """Keep this process from using cuDNN's attention.

    torch prefers it on recent GPUs, where it builds a plan for each shape of a padded batch. That takes far
    longer than the batch does, and batches that are sorted by length seldom repeat a shape.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)


@functools.cache
@torch.inference_mode(False)
def check_kernel(device: torch.device, dtype: torch.dtype, head_width: int, reach: int | None) -> None:
    """Let `attend` use the variable-length kernel, if on one batch it gives what the plain path does."""
    if device.type != "cuda" or dtype == torch.float32:
        return
    rows = Segments(*(part.to(device) for part in Segments.of(np.array([0, 1, 8, 208, 241]))))
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(241, 3, 2, head_width, generator=generator).to(device, dtype).requires_grad_()

    def output_and_gradient(function: Any, *options: Any) -> Tensor:
        output = function(*inputs.unbind(1), rows, *options)
        (gradient,) = torch.autograd.grad(output.square().sum(), inputs)
        return torch.cat([output.flatten(), gradient.flatten()]).float()

    with torch.enable_grad():
        plain = output_and_gradient(_attend_padded, 0.0, reach)
        try:
            difference = output_and_gradient(_attend_unpadded, reach) - plain
        except (ImportError, RuntimeError, TypeError):
            # Older GPUs and older versions of torch have no such kernel.
            return
    if difference.norm() < _KERNEL_TOLERANCE * plain.norm():
        _checked_kernels.add((dtype, head_width, reach))
    else:
        warnings.warn("CUDA's variable-length attention gave wrong values, so it is not used.", stacklevel=1)


def _attend_unpadded(query: Tensor, key: Tensor, value: Tensor, rows: Segments, reach: int | None) -> Any:
    from torch.nn.attention.varlen import varlen_attn

    longest, window = rows.mask.shape[1], (-1, -1) if reach is None else (reach, reach)
    return varlen_attn(query, key, value, rows.bounds, rows.bounds, longest, longest, window_size=window)


def _attend_padded(
    query: Tensor, key: Tensor, value: Tensor, rows: Segments, dropout: float, reach: int | None
) -> Tensor:
    query, key, value = (rows.pad(part).transpose(1, 2) for part in (query, key, value))
    mask = _visible(rows, reach) if reach is not None or not rows.has_equal_lengths else None
    attended = functional.scaled_dot_product_attention(query, key, value, mask, dropout)
    return rows.unpad(attended.transpose(1, 2))


def _attend_with_products(
    query: Tensor, key: Tensor, value: Tensor, rows: Segments, dropout: float, reach: int | None
) -> Tensor:
    """Attend with batched matrix products. One gather both pads an input and groups it by head."""
    (_, heads, width), longest = query.shape, rows.mask.shape[1]
    head = torch.arange(heads)
    to_padded = (rows.padded_index[:, None, :] * heads + head[:, None]).flatten()
    to_flat = ((rows.row[:, None] * heads + head) * longest + rows.position[:, None]).flatten()
    query, key, value = (
        _Pad.apply(part.reshape(-1, width), to_padded, to_flat).view(-1, longest, width)
        for part in (query, key, value)
    )
    bias = torch.where(_visible(rows, reach), 0.0, -torch.inf).to(query.dtype).repeat_interleave(heads, 0)
    scores = torch.baddbmm(bias[:, 0], query, key.mT, alpha=1 / math.sqrt(width))
    attended = drop_values(scores.softmax(2), dropout) @ value
    return attended.flatten(0, 1).index_select(0, to_flat).view(-1, heads, width)


class _Pad(torch.autograd.Function):
    """A gather whose backward pass is also a gather, which is right only if the padding gets no gradient."""

    @staticmethod
    def forward(context: Any, flat: Tensor, to_padded: Tensor, to_flat: Tensor) -> Tensor:
        context.to_flat = to_flat
        return flat.index_select(0, to_padded)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, context.to_flat), None, None


def _visible(rows: Segments, reach: int | None) -> Tensor:
    """Return which keys each query may see, in a shape that broadcasts to (rows, heads, queries, keys)."""
    mask = rows.mask[:, None, None, :]
    if reach is None:
        return mask
    places = torch.arange(mask.shape[3], device=mask.device)
    # Padding may see the whole row, as a query that sees nothing would give NaN.
    return mask & (((places[:, None] - places).abs() <= reach) | ~mask.transpose(2, 3))


def _attend_for_transformers(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    rows: Segments,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Adapt `attend` to an encoder that takes the flat batch for one row: (1, heads, tokens, head width)."""
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    return attend(query, key, value, rows, dropout, sliding_window and sliding_window - 1)[None], None


AttentionInterface.register(IMPLEMENTATION, _attend_for_transformers)
