"""BERT's family of encoders, rebuilt for inference.

Queries, keys and values come from one matrix product, attention is torch's fused kernel, and nothing reads a
tensor's values, so the host never waits for the device and a layer compiles into one graph.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_BERT_FAMILY = ("bert", "roberta", "xlm-roberta", "camembert")


def fusable(encoder: Any) -> bool:
    """Return whether `FusedEncoder` can replace this encoder."""
    config = encoder.config
    return (
        config.model_type in _BERT_FAMILY
        and config.hidden_act == "gelu"
        and not getattr(config, "is_decoder", False)
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
    )


class FusedLayer(nn.Module):
    """One Transformer layer, with its query, key and value projections merged."""

    def __init__(self, layer: Any, heads: int) -> None:
        super().__init__()
        attention = layer.attention.self
        parts = (attention.query, attention.key, attention.value)
        self.heads = heads
        self.qkv = nn.Linear(parts[0].in_features, 3 * parts[0].out_features, device="meta")
        self.qkv.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
        self.qkv.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        self.mix, self.mix_norm = layer.attention.output.dense, layer.attention.output.LayerNorm
        self.up, self.down, self.down_norm = (
            layer.intermediate.dense,
            layer.output.dense,
            layer.output.LayerNorm,
        )

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Apply the layer to `hidden`, which is (batch, tokens, width).

        `mask` (batch, 1, 1, tokens) is added to the attention scores.
        """
        query, key, value = self.qkv(hidden).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        hidden = self.mix_norm(self.mix(attended.transpose(1, 2).flatten(2)).add_(hidden))
        return self.down_norm(self.down(functional.gelu(self.up(hidden))).add_(hidden))


class FusedEncoder(nn.Module):
    """An inference-only encoder that reuses the weights of a transformers one."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.embeddings = encoder.embeddings
        heads = encoder.config.num_attention_heads
        self.layers = nn.ModuleList(FusedLayer(layer, heads) for layer in encoder.encoder.layer)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        hidden = self.embeddings(input_ids=input_ids)
        mask = (1 - attention_mask[:, None, None, :]).to(hidden.dtype) * torch.finfo(hidden.dtype).min
        for layer in self.layers:
            hidden = layer(hidden, mask)
        return SimpleNamespace(last_hidden_state=hidden)
