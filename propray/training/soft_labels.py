"""Adjusts soft labels.

A table of them is (items, choices, classes), and sums to 1 over the classes. An item is a text, a span or a
word. It has one choice, or one for each label where labels are independent.
"""

import torch
from torch import Tensor
from torch.nn import functional

_BALANCING_PASSES = 50
_MAX_FACTOR = 1e6
_TINY = 1e-30
_ODDS_OF_A_NEW_SPAN = 4


def sharpen(probs: Tensor, temperature: float) -> Tensor:
    """Raise the probabilities to the power `1 / temperature`, and scale them to sum to 1 again."""
    return (probs.clamp(min=_TINY).log() / temperature).softmax(-1)


def add_spans(known: Tensor, predicted: Tensor) -> Tensor:
    """Keep the labels of the words that `known` marks, and take those of the others from `predicted`.

    The first class is "no label". It is weighted up, since a student that learns from its own doubtful spans
    marks more text with every round.
    """
    cautious = torch.cat([predicted[:, :, :1] * _ODDS_OF_A_NEW_SPAN, predicted[:, :, 1:]], 2)
    return torch.where(known[:, :, :1] < 0.5, known, functional.normalize(cautious, p=1, dim=-1))


def balance(probs: Tensor, shares: Tensor, max_factor: float = torch.inf) -> Tensor:
    """Rescale each class until the items' mean probabilities are `shares` (Sinkhorn's method).

    No class is scaled up or down by more than `max_factor`, relative to the median class.
    """
    table = start = probs.double().clamp(min=_TINY)
    factors = torch.ones_like(start[0])
    for _ in range(_BALANCING_PASSES):
        factors = factors * shares / table.mean(0).clamp(min=_TINY)
        factors = (factors / factors.median(-1, keepdim=True).values).clamp(1 / max_factor, max_factor)
        table = functional.normalize(start * factors, p=1, dim=-1, eps=0)
    return table.to(probs.dtype)


def keep_within_shares(probs: Tensor, min_shares: Tensor, max_shares: Tensor) -> Tensor:
    """Rescale each class whose mean probability lies outside these bounds, which are (choices, classes)."""
    factors, table = torch.ones_like(min_shares), probs
    for _ in range(_BALANCING_PASSES):
        unscaled = table.mean(0).clamp(min=_TINY) / factors
        wanted = (unscaled.clamp(min_shares, max_shares) / unscaled).clamp(1 / _MAX_FACTOR, _MAX_FACTOR)
        if torch.allclose(wanted, factors, rtol=0.01):
            break
        factors = wanted
        table = functional.normalize(probs * factors, p=1, dim=-1)
    return table
