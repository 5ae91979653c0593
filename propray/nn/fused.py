"""BERT's family of encoders, rebuilt for inference.

Queries, keys and values come from one matrix product, attention is torch's fused kernel, and nothing reads a
tensor's values, so the host never waits for the device and a layer compiles into one graph.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.attention import attend
from propray.nn.batch import Batch, Segments
from propray.nn.flat_encoders import FlatEncoder, first_position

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
        self.up = layer.intermediate.dense
        self.down, self.down_norm = layer.output.dense, layer.output.LayerNorm

    def forward(self, hidden: Tensor, rows: Segments) -> Tensor:
        """Apply the layer to `hidden`, which is (tokens, width)."""
        query, key, value = self.qkv(hidden).unflatten(1, (3, self.heads, -1)).unbind(1)
        hidden = self.mix_norm(self.mix(attend(query, key, value, rows).flatten(1)).add_(hidden))
        return self.down_norm(self.down(functional.gelu(self.up(hidden))).add_(hidden))


class FusedEncoder(FlatEncoder):
    """An inference-only encoder that reuses the weights of a transformers one."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        embeddings = encoder.embeddings
        self.words, self.norm = embeddings.word_embeddings, embeddings.LayerNorm
        positions = embeddings.position_embeddings.weight[first_position(encoder.config) :]
        self.positions = nn.Embedding.from_pretrained(positions + embeddings.token_type_embeddings.weight[0])
        heads = encoder.config.num_attention_heads
        self.layers = nn.ModuleList(FusedLayer(layer, heads) for layer in encoder.encoder.layer)

    def forward(self, batch: Batch) -> Tensor:
        hidden = self.norm(self.words(batch.tensors["input_ids"]).add_(self.positions(batch.tokens.position)))
        for layer in self.layers:
            hidden = layer(hidden, batch.tokens)
        return hidden
