"""A text classifier that compares a text's embedding with one vector for each class."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.batch import Batch
from propray.nn.familiarity import Familiarity, with_familiarity
from propray.nn.flat_encoders import encode_tokens
from propray.nn.losses import Loss
from propray.nn.pooling import Pooling

SCALE = 12.0
"""The factor that turns a cosine into a logit. It suits any encoder once the embeddings are centred."""


class CosineClassifier(nn.Module):
    """An encoder whose head starts as the nearest-class-mean classifier, so that a few labels are enough."""

    def __init__(self, encoder: Any, loss: Loss, features: int = 0, pooling: Pooling | None = None) -> None:
        super().__init__()
        self.encoder, self.pooling, self.loss = encoder, pooling or Pooling(), loss
        width, labels = self.pooling.width(encoder.config.hidden_size), len(loss.weights)
        self.center = nn.Buffer(torch.zeros(width))
        """The gold's mean embedding. Without subtracting it, many encoders give all texts a cosine near 1."""
        self.class_vectors = nn.Parameter(functional.normalize(torch.randn(labels, width)))
        self.bias = nn.Parameter(loss.prior_logits.clone())
        self.familiarity: Familiarity | None = None
        self.feature_weights = nn.Parameter(torch.zeros(labels, features)) if features else None

    def pool(self, batch: Batch) -> Tensor:
        """Return each text's embedding, as (batch, width)."""
        return self.pooling(encode_tokens(self.encoder, batch), batch.tokens)

    def logits(self, pooled: Tensor, features: Tensor | None = None) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False):
            cosines = self._directions(pooled) @ functional.normalize(self.class_vectors).T
            scores = SCALE * cosines + self.bias
            if features is None or self.feature_weights is None:
                return scores
            return scores + SCALE * features @ self.feature_weights.T

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits `with_familiarity`, or if the batch has `targets` the loss summed over rows."""
        pooled, targets = self.pool(batch), batch.table("targets")
        scores = self.logits(pooled, batch.table("features"))
        if targets is None:
            return with_familiarity(scores, pooled, self.familiarity)
        with torch.autocast(scores.device.type, enabled=False):
            return self.loss(scores, targets).sum()

    @torch.no_grad()
    def start_at_class_means(self, pooled: Tensor, targets: Tensor) -> None:
        """Set the head from the embeddings (rows, width) and the targets (rows, labels) of some gold.

        A label that no row has keeps its random vector.
        """
        self.center.copy_(pooled.mean(0))
        directions = self._directions(pooled)
        means = _weighted_means(directions, targets)
        if self.loss.independent:
            # Each label is a choice between its rows and the others, with the border half-way between them.
            others = _weighted_means(directions, 1 - targets)
            midpoints, means = (means + others) / 2, means - others
            borders = SCALE * (functional.normalize(means) * midpoints).sum(1)
            self.bias.copy_((self.bias + self.loss.margins) / 2 - borders)
        has_rows = (targets.sum(0) > 0) & means.any(1)
        self.class_vectors[has_rows] = functional.normalize(means[has_rows])

    def _directions(self, pooled: Tensor) -> Tensor:
        # A layer norm, unlike plain scaling to unit length, can be exported to a stock transformers model.
        width = pooled.shape[1]
        return functional.layer_norm(pooled - self.center, (width,), eps=1e-12) / width**0.5


def _weighted_means(rows: Tensor, weights: Tensor) -> Tensor:
    """Return one mean of `rows` for each column of `weights`, which is zero if the column is."""
    return weights.T @ rows / weights.sum(0).clamp(min=1e-9)[:, None]
