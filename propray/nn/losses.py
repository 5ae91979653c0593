"""Class-weighted losses. Targets are probabilities, so hard and soft labels are treated alike."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Loss(nn.Module):
    """With `independent` labels, binary cross-entropy whose weights scale the positive terms."""

    def __init__(self, weights: Sequence[float], shares: Sequence[float], independent: bool) -> None:
        """`shares` says how often each label comes in the gold."""
        super().__init__()
        self.independent = independent
        own, priors = torch.tensor(weights), torch.tensor(shares).clamp(1e-4, 1 - 1e-4)
        self.blind_scores = (own * priors / ((1 - priors) if independent else (own * priors).sum())).log()
        """The best scores for a network that cannot read, from which training starts."""
        # torch divides by the batch's weights. Their mean over the gold is the same for every worker.
        self.weights = nn.Buffer(own if independent else own / (own * priors).sum(), persistent=False)

    def forward(self, scores: Tensor, targets: Tensor) -> Tensor:
        """(batch, labels) -> (batch,)"""
        if self.independent:
            return functional.binary_cross_entropy_with_logits(
                scores, targets, pos_weight=self.weights, reduction="none"
            ).mean(1)
        return functional.cross_entropy(scores, targets, self.weights, reduction="none")
