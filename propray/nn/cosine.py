"""A text classifier that compares a text's embedding with one vector for each class."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.losses import Loss
from propray.nn.pooled import PooledNetwork, directions
from propray.nn.pooling import Pooling

SCALE = 12.0
"""The factor that turns a cosine into a logit. It suits any encoder once the embeddings are centred."""


class CosineClassifier(PooledNetwork):
    """An encoder whose head starts as the nearest-class-mean classifier, so that a few labels are enough."""

    def __init__(self, encoder: Any, loss: Loss, features: int = 0, pooling: Pooling | None = None) -> None:
        super().__init__(encoder, pooling)
        self.loss, labels = loss, len(loss.weights)
        self.center = nn.Buffer(torch.zeros(self.width))
        """The gold's mean embedding. Without subtracting it, many encoders give all texts a cosine near 1."""
        self.class_vectors = nn.Parameter(functional.normalize(torch.randn(labels, self.width)))
        self.bias = nn.Parameter(loss.prior_logits.clone())
        self.feature_weights = nn.Parameter(torch.zeros(labels, features)) if features else None

    def _head(self, pooled: Tensor, features: Tensor | None) -> Tensor:
        cosines = directions(pooled, self.center) @ functional.normalize(self.class_vectors).T
        scores = SCALE * cosines + self.bias
        if features is None or self.feature_weights is None:
            return scores
        return scores + SCALE * features @ self.feature_weights.T

    @torch.no_grad()
    def start_at_class_means(self, pooled: Tensor, targets: Tensor) -> None:
        """Set the head from the embeddings (rows, width) and the targets (rows, labels) of some gold.

        A label that no row has keeps its random vector.
        """
        self.center.copy_(pooled.mean(0))
        rows = directions(pooled, self.center)
        means = _weighted_means(rows, targets)
        if self.loss.independent:
            # Each label is a choice between its rows and the others, with the border half-way between them.
            others = _weighted_means(rows, 1 - targets)
            midpoints, means = (means + others) / 2, means - others
            borders = SCALE * (functional.normalize(means) * midpoints).sum(1)
            self.bias.copy_((self.bias + self.loss.margins) / 2 - borders)
        has_rows = (targets.sum(0) > 0) & means.any(1)
        self.class_vectors[has_rows] = functional.normalize(means[has_rows])


def _weighted_means(rows: Tensor, weights: Tensor) -> Tensor:
    """Return one mean of `rows` for each column of `weights`, which is zero if the column is."""
    return weights.T @ rows / weights.sum(0).clamp(min=1e-9)[:, None]
