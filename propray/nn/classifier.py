"""An encoder and a head that gives one score per label, for a whole text or for a span in it."""

from typing import Any

import torch
from torch import Tensor, nn

from propray.nn.losses import Loss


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

    def forward(self, hidden: Tensor, positions: Tensor) -> Tensor:
        """Return one vector per span, as (batch, width).

        `positions` (batch, longest span) holds the indices of the span's tokens, and -1 past its end.
        """
        tokens = hidden.gather(1, positions.clamp(min=0)[:, :, None].expand(-1, -1, hidden.shape[2]))
        tokens = torch.cat([self.first.expand(len(hidden), 1, -1), tokens * (positions >= 0)[:, :, None]], 1)
        padding = nn.functional.pad(positions < 0, (1, 0))
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=padding)
        return self.norm(tokens[:, 0])


class Classifier(nn.Module):
    """An encoder with a two-layer classification head.

    Without features or `span_cls`, the head is the same as that of transformers' sequence classifiers.
    """

    def __init__(
        self, encoder: Any, loss: Loss, dropout: float, features: int = 0, span_cls: SpanCls | None = None
    ) -> None:
        super().__init__()
        width = encoder.config.hidden_size
        self.encoder, self.loss, self.span_cls = encoder, loss, span_cls
        self.dense = nn.Linear(width + features, width)
        self.activation = nn.ReLU() if encoder.config.model_type == "distilbert" else nn.Tanh()
        self.dropout = nn.Dropout(dropout)
        self.projection = nn.Linear(width, len(loss.weights))
        with torch.no_grad():
            self.projection.bias.copy_(loss.prior_logits)

    def pool(self, input_ids: Tensor, attention_mask: Tensor, positions: Tensor | None = None) -> Tensor:
        """Return the embedding of each text or span, as (batch, width)."""
        hidden = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        with torch.autocast(hidden.device.type, enabled=False):
            return self.span_cls(hidden.float(), positions) if self.span_cls else hidden[:, 0].float()

    def logits(self, pooled: Tensor, features: Tensor | None = None) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False):
            if features is not None:
                pooled = torch.cat([pooled, features], 1)
            return self.projection(self.dropout(self.activation(self.dense(pooled))))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        positions: Tensor | None = None,
        features: Tensor | None = None,
        targets: Tensor | None = None,
    ) -> Tensor:
        """Return the logits (batch, labels), or with `targets` of that shape the loss summed over rows."""
        scores = self.logits(self.pool(input_ids, attention_mask, positions), features)
        with torch.autocast(scores.device.type, enabled=False):
            return scores if targets is None else self.loss(scores, targets).sum()


@torch.no_grad()
def add_markers(encoder: Any, first_id: int, similar_ids: list[int]) -> None:
    """Add embeddings for the span markers, whose ids start at `first_id`, unless the encoder has them.

    Each starts as the embedding of the matching token in `similar_ids`, plus noise.
    """
    if encoder.get_input_embeddings().num_embeddings < first_id + len(similar_ids):
        encoder.resize_token_embeddings(first_id + len(similar_ids), mean_resizing=False)
        table = encoder.get_input_embeddings().weight
        table[first_id:] = table[similar_ids] + 0.5 * table[similar_ids].std() * torch.randn_like(
            table[similar_ids]
        )
