"""The base of the networks that give one answer for a whole text or span."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.batch import Batch
from propray.nn.familiarity import Familiarity
from propray.nn.flat_encoders import encode_tokens
from propray.nn.pooling import Pooling


class PooledNetwork(nn.Module):
    """An encoder, and a head that reads one embedding for each row. The head computes in fp32."""

    loss: Any
    """A callable that gives the loss of each row from its outputs and its targets."""

    def __init__(self, encoder: Any, pooling: Pooling | None) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, pooling or Pooling()
        self.width = self.pooling.width(encoder.config.hidden_size)
        self.familiarity: Familiarity | None = None

    def pool(self, batch: Batch) -> Tensor:
        """Return the embedding of each text or span, as (batch, width)."""
        return self.pooling(encode_tokens(self.encoder, batch), batch.tokens)

    def logits(self, pooled: Tensor, features: Tensor | None = None) -> Tensor:
        """Return the labels' logits (batch, labels), or a regressor's scores (batch, 1)."""
        with torch.autocast(pooled.device.type, enabled=False):
            return self._head(pooled, features)

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits, or if the batch has `targets` the loss summed over rows.

        A network that has a familiarity gives it as a further column after the logits.
        """
        pooled, targets = self.pool(batch), batch.table("targets")
        logits = self.logits(pooled, batch.table("features"))
        if targets is not None:
            with torch.autocast(logits.device.type, enabled=False):
                return self.loss(logits, targets).sum()
        return torch.cat([logits, self.familiarity(pooled, logits)], 1) if self.familiarity else logits

    def _head(self, pooled: Tensor, features: Tensor | None) -> Tensor:
        """Return the embedding itself, which for an imported regression model is its score."""
        return pooled


def directions(pooled: Tensor, center: Tensor) -> Tensor:
    """Return the unit vector from `center` towards each embedding."""
    # A layer norm, unlike plain scaling to unit length, can be exported to a stock transformers model.
    width = pooled.shape[1]
    return functional.layer_norm(pooled - center, (width,), eps=1e-12) / width**0.5
