"""Says how much a text is like those that a classifier has learned from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SHRINKAGE = 0.3
_WIDTH = 0.12


class Familiarity(nn.Module):
    """A probability that falls with the Mahalanobis distance of a text's embedding from its class's mean.

    A softmax only compares the classes with each other, so it can be sure of a text that is far from all.
    """

    def __init__(self, width: int, labels: int, independent: bool) -> None:
        super().__init__()
        self.independent = independent
        self.means = nn.Buffer(torch.zeros(labels + 1, width))
        """What each label adds to the expected embedding, and then the part that all texts share."""
        self.whitening = nn.Buffer(torch.zeros(width, width))
        self.midpoint, self.slope = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(()))

    def forward(self, pooled: Tensor, logits: Tensor) -> Tensor:
        """Return the probability that each text belongs to the task at all, as (batch, 1)."""
        return (self.slope * (self.midpoint - self._log_distances(pooled, logits))).sigmoid()

    @torch.no_grad()
    def fit(self, seen: tuple[Tensor, Tensor], unseen: tuple[Tensor, Tensor], margin: float) -> None:
        """Fit to the embeddings and logits of some texts, and set the scale by those of others.

        The probability is a half a little beyond the 95th percentile of the `unseen` texts' distances. The
        `margin` says how far, in units of the way from their median to that percentile.
        """
        chosen, directions = self._chosen(seen[1]).double(), functional.normalize(seen[0]).double()
        ridge = 1e-3 * torch.eye(chosen.shape[1])
        means = torch.linalg.solve(chosen.T @ chosen + ridge, chosen.T @ directions)
        residuals = directions - chosen @ means
        covariance = residuals.T @ residuals / len(residuals)
        covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-9) * torch.eye(len(covariance))
        self.means.copy_(means)
        self.whitening.copy_(torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(covariance))))
        median, high = self._log_distances(*unseen).quantile(torch.tensor([0.5, 0.95]))
        spread = (high - median).clamp(min=0.2)
        self.midpoint.copy_(high + margin * spread)
        self.slope.copy_(1 / (_WIDTH * spread))

    def _chosen(self, logits: Tensor) -> Tensor:
        is_chosen = logits >= (0 if self.independent else logits.max(1, keepdim=True).values)
        return torch.cat([is_chosen.float(), torch.ones_like(logits[:, :1])], 1)

    def _log_distances(self, pooled: Tensor, logits: Tensor) -> Tensor:
        # The probability falls from 1 to 0 over a few of bf16's steps.
        with torch.autocast(pooled.device.type, enabled=False):
            residuals = functional.normalize(pooled.float()) - self._chosen(logits) @ self.means
            return ((residuals @ self.whitening).square().sum(1, keepdim=True) + 1e-9).log()
