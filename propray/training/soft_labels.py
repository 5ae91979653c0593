"""Adjusts soft labels.

A table of them is (items, choices, classes), and sums to 1 over the classes. An item is a text, a span or a
word. It has one choice, or one for each label where labels are independent.
"""

import torch
from torch import Tensor
from torch.nn import functional

_BALANCING_PASSES = 50
_MAX_FACTOR = 1e6
_MAX_AUTO_NEIGHBOURS = 10
_ITEMS_PER_CLASS_PER_NEIGHBOUR = 5
_MIN_AGREEMENT = 0.75
_TINY = 1e-30


def sharpen(probs: Tensor, temperature: float) -> Tensor:
    """Raise the probabilities to the power `1 / temperature`, and scale them to sum to 1 again."""
    return (probs.clamp(min=_TINY).log() / temperature).softmax(-1)


def balance(probs: Tensor, shares: Tensor) -> Tensor:
    """Rescale each class until the items' mean probabilities are `shares` (Sinkhorn's method)."""
    table = probs.double().clamp(min=_TINY)
    for _ in range(_BALANCING_PASSES):
        table = table * shares / table.mean(0).clamp(min=_TINY)
        table = table / table.sum(-1, keepdim=True)
    return table.to(probs.dtype)


def raise_to_shares(probs: Tensor, min_shares: Tensor) -> Tensor:
    """Scale up each class whose mean probability is below its entry in `min_shares` (choices, classes)."""
    factors, table = torch.ones_like(min_shares), probs
    for _ in range(_BALANCING_PASSES):
        wanted = (factors * min_shares / table.mean(0).clamp(min=_TINY)).clamp(1, _MAX_FACTOR)
        if torch.allclose(wanted, factors, rtol=0.01):
            break
        factors = wanted
        table = functional.normalize(probs * factors, p=1, dim=-1)
    return table


def nearest_neighbours(embeddings: Tensor, count: int) -> Tensor:
    """Return the indices (items, count) of each item's nearest others by cosine, with the nearest first."""
    directions = functional.normalize(embeddings - embeddings.mean(0))
    similarities = (directions @ directions.T).fill_diagonal_(-torch.inf)
    return similarities.topk(min(count, len(embeddings) - 1)).indices


def smooth(probs: Tensor, neighbours: Tensor) -> Tensor:
    """Average each item's probabilities with those of its neighbours."""
    return sum((probs[column] for column in neighbours.T), probs) / (1 + neighbours.shape[1])


def smooth_where_supported(probs: Tensor, embeddings: Tensor) -> Tensor:
    """Smooth over as many neighbours as the labels themselves speak for, which may be none.

    The typical class needs several times as many items as there are neighbours. The labels must also follow
    the embeddings: in three of four classes, most items' neighbours have to give them the class that they
    have. Each choice is judged by itself.
    """
    chosen = functional.one_hot(probs.argmax(-1), probs.shape[-1])
    sizes = chosen.sum(0)
    count = min(_MAX_AUTO_NEIGHBOURS, int(sizes[sizes > 0].median()) // _ITEMS_PER_CLASS_PER_NEIGHBOUR)
    if not count:
        return probs
    smoothed = smooth(probs, nearest_neighbours(embeddings, count))
    voted = functional.one_hot(((1 + count) * smoothed - probs).argmax(-1), probs.shape[-1])
    agreement = ((chosen * voted).sum(0) / sizes).nanquantile(0.25, dim=-1, interpolation="lower")
    return torch.where(agreement[:, None] >= _MIN_AGREEMENT, smoothed, probs)
