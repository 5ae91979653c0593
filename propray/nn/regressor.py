"""An encoder and a linear head that gives one number for a whole text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from propray.nn.pooled import PooledNetwork, directions
from propray.nn.pooling import Pooling

RIDGE_PENALTIES = np.logspace(-2, 2, 9)
"""The penalties among which ridge regression on embeddings of unit length chooses, by leaving one row out."""


class Regressor(PooledNetwork):
    """An encoder whose head starts as ridge regression on its embeddings, so that a few rows are enough.

    The head works in standard deviations from the mean target, so one learning rate suits every scale.
    """

    def __init__(self, encoder: Any, pooling: Pooling | None = None) -> None:
        super().__init__(encoder, pooling)
        self.projection = nn.Linear(self.width, 1)
        self.center = nn.Buffer(torch.zeros(self.width))
        """The gold's mean embedding."""
        self.target_mean = nn.Buffer(torch.zeros(1))
        self.target_deviation = nn.Buffer(torch.ones(1))

    def _head(self, pooled: Tensor, features: Tensor | None) -> Tensor:
        return self.target_mean + self.target_deviation * self.projection(directions(pooled, self.center))

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        return ((scores - targets) / self.target_deviation).square()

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
        rows = directions(pooled, self.center).cpu().double().numpy(), standardised.cpu().numpy()
        ridge = Ridge(penalty_factor * RidgeCV(RIDGE_PENALTIES).fit(*rows).alpha_).fit(*rows)
        self.projection.weight.copy_(torch.from_numpy(ridge.coef_))
        self.projection.bias.fill_(float(ridge.intercept_))
