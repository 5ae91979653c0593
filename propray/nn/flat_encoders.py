"""Runs any encoder on a flat batch."""

import shutil
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from propray.nn import attention
from propray.nn.batch import Batch

_COUNT_POSITIONS_FROM_PADDING = ("roberta", "xlm-roberta", "camembert")
_FLAT_FAMILIES = ("bert", "distilbert", "electra", "modernbert", *_COUNT_POSITIONS_FROM_PADDING)
_COMPILER_SETTINGS = {
    # A layer that fails to compile runs as it is.
    "suppress_errors": True,
    # The limit counts all layers of one class together, and ModernBERT has three kinds. torch allows 8 each.
    "recompile_limit": 3 * 8,
}


class FlatEncoder(nn.Module):
    """The base of encoders whose `forward` takes a `Batch` and returns (tokens, width)."""


def encode_tokens(encoder: Any, batch: Batch) -> Tensor:
    """Return the state of each token, as (tokens, width).

    An encoder that cannot take a flat batch is given a padded one. If it returns one state for a whole row,
    each of the row's tokens gets that.
    """
    ids, rows = batch.tensors["input_ids"], batch.tokens
    if isinstance(encoder, FlatEncoder):
        return encoder(batch)
    if takes_flat_batches(encoder):
        positions = rows.position + first_position(encoder.config)
        return encoder(input_ids=ids[None], position_ids=positions[None], rows=rows).last_hidden_state[0]
    padded = rows.pad(ids).masked_fill(~rows.mask, getattr(encoder.config, "pad_token_id", None) or 0)
    hidden = encoder(input_ids=padded, attention_mask=rows.mask.long()).last_hidden_state
    return hidden[:, 0].index_select(0, rows.row) if hidden.shape[1] == 1 else rows.unpad(hidden)


def takes_flat_batches(encoder: Any) -> bool:
    """Return whether `use_flat_batches` has taken effect on this transformers encoder."""
    return getattr(encoder.config, "_attn_implementation", None) == attention.IMPLEMENTATION


def first_position(config: Any) -> int:
    """Return the position id of a row's first token."""
    return config.pad_token_id + 1 if config.model_type in _COUNT_POSITIONS_FROM_PADDING else 0


def use_flat_batches(encoder: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Have a transformers encoder that computes in `dtype` take flat batches, if its family can."""
    if device.type == "cuda":
        attention.avoid_cudnn()
    config = encoder.config
    is_plain = getattr(config, "position_embedding_type", "absolute") == "absolute"
    if config.model_type in _FLAT_FAMILIES and is_plain and not getattr(config, "is_decoder", False):
        encoder.set_attn_implementation(attention.IMPLEMENTATION)
        for reach in {None, getattr(config, "sliding_window", None)}:
            attention.check_kernel(device, dtype, config.hidden_size // config.num_attention_heads, reach)


def compile_layers(layers: Iterable[nn.Module], device: torch.device, *, training: bool) -> None:
    """On a GPU, compile the layers for training or for tagging, into graphs that serve all batch shapes.

    In the other mode they run as they are, since scoring a dev set would not win back the time.
    """
    # Triton builds its launcher with the machine's C compiler.
    if device.type == "cuda" and shutil.which("gcc"):
        for layer in layers:
            layer.forward = _compiled_forward(layer, training)


def _compiled_forward(layer: nn.Module, training: bool) -> Callable[..., Any]:
    plain, compiled = layer.forward, torch.compile(layer.forward, dynamic=True)

    def forward(*arguments: Any, **options: Any) -> Any:
        if layer.training != training:
            return plain(*arguments, **options)
        # torch keeps these settings for each thread apart, and the caller need not be the one that loaded.
        with torch._dynamo.config.patch(_COMPILER_SETTINGS):
            return compiled(*arguments, **options)

    return forward
