"""Class-weighted losses. Targets are probabilities, so hard and soft labels are treated alike."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Loss(nn.Module):
    """Class-weighted cross-entropy.

    With `independent` labels it is binary cross-entropy, whose weights scale the positive terms.
    """

    def __init__(
        self,
        weights: Sequence[float],
        shares: Sequence[float],
        independent: bool,
        margins: Sequence[float] | None = None,
    ) -> None:
        """Take each label's weight, and in `shares` how often it occurs in the gold.

        The `margins` of independent labels are subtracted from their logits, so a network learns logits that
        are higher by that much (Menon and others, 2021).
        """
        super().__init__()
        self.independent = independent
        class_weights, priors = torch.tensor(weights), torch.tensor(shares).clamp(1e-4, 1 - 1e-4)
        weighted_priors = class_weights * priors
        odds = weighted_priors / ((1 - priors) if independent else weighted_priors.sum())
        self.margins = nn.Buffer(torch.tensor(margins or [0.0] * len(weights)), persistent=False)
        self.prior_logits = odds.log() + self.margins
        """The best logits for a network that ignores its input. Training starts from them."""
        # torch divides by the batch's weights. Their mean over the gold is the same for every worker.
        self.weights = nn.Buffer(
            class_weights if independent else class_weights / weighted_priors.sum(), persistent=False
        )

    def forward(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each row: (batch, labels) -> (batch,)."""
        if self.independent:
            return functional.binary_cross_entropy_with_logits(
                scores - self.margins, targets, pos_weight=self.weights, reduction="none"
            ).mean(1)
        return functional.cross_entropy(scores, targets, self.weights, reduction="none")
