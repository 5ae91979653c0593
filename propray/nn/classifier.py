"""An encoder and a head that gives one score per label, for a whole text or for a span in it."""

from typing import Any

import torch
from torch import Tensor, nn

from propray.nn.batch import Batch, Segments
from propray.nn.flat_encoders import encode_tokens
from propray.nn.losses import Loss
from propray.nn.pooled import PooledNetwork
from propray.nn.pooling import FIRST_TOKEN, Pooling


class SpanCls(nn.Module):
    """A small Transformer that pools a span's tokens into one vector, without their context.

    Its only embedding is a learned first token, which it puts before the span.
    """

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Parameter(0.02 * torch.randn(width))
        heads = next(count for count in (4, 2, 1) if width % count == 0)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 512, dropout, "gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, spans: Segments) -> Tensor:
        """Pool the flat states of the spans' tokens: (tokens, width) -> (spans, width)."""
        tokens = torch.cat([self.first.expand(len(spans.mask), 1, -1), spans.pad(tokens)], 1)
        padding = nn.functional.pad(~spans.mask, (1, 0))
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=padding)
        return self.norm(tokens[:, 0])


class Classifier(PooledNetwork):
    """An encoder with a two-layer classification head.

    Without features or `span_cls`, the head is the same as that of transformers' sequence classifiers. It
    reads the first token, unless `pooling` names another.
    """

    def __init__(
        self,
        encoder: Any,
        loss: Loss,
        dropout: float,
        features: int = 0,
        span_cls: SpanCls | None = None,
        pooling: Pooling | None = None,
    ) -> None:
        super().__init__(encoder, pooling or Pooling([FIRST_TOKEN]))
        self.loss, self.span_cls = loss, span_cls
        self.dense = nn.Linear(self.width + features, self.width)
        self.activation = nn.ReLU() if encoder.config.model_type == "distilbert" else nn.Tanh()
        self.dropout = nn.Dropout(dropout)
        self.projection = nn.Linear(self.width, len(loss.weights))
        with torch.no_grad():
            self.projection.bias.copy_(loss.prior_logits)

    def pool(self, batch: Batch) -> Tensor:
        if not self.span_cls:
            return super().pool(batch)
        hidden = encode_tokens(self.encoder, batch)
        with torch.autocast(hidden.device.type, enabled=False):
            return self.span_cls(hidden.index_select(0, batch.tensors["positions"]).float(), batch.positions)

    def _head(self, pooled: Tensor, features: Tensor | None) -> Tensor:
        if features is not None:
            pooled = torch.cat([pooled, features], 1)
        return self.projection(self.dropout(self.activation(self.dense(pooled))))


@torch.no_grad()
def add_markers(encoder: Any, first_id: int, similar_ids: list[int]) -> None:
    """Add embeddings for the span markers, whose ids start at `first_id`, unless the encoder has them.

    Each starts as the embedding of the matching token in `similar_ids`, plus noise.
    """
    if encoder.get_input_embeddings().num_embeddings < first_id + len(similar_ids):
        encoder.resize_token_embeddings(first_id + len(similar_ids), mean_resizing=False)
        table = encoder.get_input_embeddings().weight
        similar = table[similar_ids]
        table[first_id:] = similar + 0.5 * similar.std() * torch.randn_like(similar)
