"""An encoder and a linear head that gives one number for a whole text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.batch import Batch
from propray.nn.flat_encoders import encode_tokens
from propray.nn.pooling import Pooling

RIDGE_PENALTIES = np.logspace(-2, 2, 9)
"""The penalties among which ridge regression on embeddings of unit length chooses, by leaving one row out."""


class Regressor(nn.Module):
    """An encoder whose head starts as ridge regression on its embeddings, so that a few rows are enough.

    The head works in standard deviations from the mean target, so one learning rate suits every scale.
    """

    def __init__(self, encoder: Any, pooling: Pooling | None = None) -> None:
        super().__init__()
        self.encoder, self.pooling = encoder, pooling or Pooling()
        width = self.pooling.width(encoder.config.hidden_size)
        self.projection = nn.Linear(width, 1)
        self.center = nn.Buffer(torch.zeros(width))
        """The gold's mean embedding."""
        self.target_mean = nn.Buffer(torch.zeros(1))
        self.target_deviation = nn.Buffer(torch.ones(1))

    def pool(self, batch: Batch) -> Tensor:
        """Return each text's embedding, as (batch, width)."""
        return self.pooling(encode_tokens(self.encoder, batch), batch.tokens)

    def logits(self, pooled: Tensor, features: None = None) -> Tensor:
        """Return the scores on the targets' scale, as (batch, 1). The classifiers have this method too."""
        with torch.autocast(pooled.device.type, enabled=False):
            return self.target_mean + self.target_deviation * self.projection(self._directions(pooled))

    def forward(self, batch: Batch) -> Tensor:
        """Return the scores (batch, 1), or if the batch has `targets` the squared errors summed over rows."""
        scores, targets = self.logits(self.pool(batch)), batch.table("targets")
        return scores if targets is None else ((scores - targets) / self.target_deviation).square().sum()

    @torch.no_grad()
    def start_at_ridge(self, pooled: Tensor, targets: Tensor, penalty_factor: float = 1) -> None:
        """Set the head from the embeddings (rows, width) and the targets (rows,) of some gold.

        The penalty is `penalty_factor` times the one that does best when one row is left out.
        """
        from sklearn.linear_model import Ridge, RidgeCV

        self.center.copy_(pooled.mean(0))
        self.target_mean.fill_(float(targets.mean()))
        self.projection.weight.zero_()
        self.projection.bias.zero_()
        if targets.min() == targets.max():
            return
        self.target_deviation.fill_(float(targets.std()))
        standardised = (targets - targets.mean()) / targets.std()
        rows = self._directions(pooled).cpu().double().numpy(), standardised.cpu().numpy()
        ridge = Ridge(penalty_factor * RidgeCV(RIDGE_PENALTIES).fit(*rows).alpha_).fit(*rows)
        self.projection.weight.copy_(torch.from_numpy(ridge.coef_))
        self.projection.bias.fill_(float(ridge.intercept_))

    def _directions(self, pooled: Tensor) -> Tensor:
        # As in the cosine head, a layer norm lets a stock transformers model compute the same.
        width = pooled.shape[1]
        return functional.layer_norm(pooled - self.center, (width,), eps=1e-12) / width**0.5
