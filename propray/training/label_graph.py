"""Corrects soft labels with a graph that links each item to its nearest neighbours.

Tables of probabilities are (items, choices, classes), as in `soft_labels`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from propray.training.soft_labels import balance

MAX_AUTO_NEIGHBOURS = 5
_GRAPH_ENCODERS_WEIGHT = 2
_ROWS_COMPARED_AT_ONCE = 2048
_ITEMS_PER_CLASS_PER_NEIGHBOUR = 4
_NEIGHBOURS_WEIGHT = 0.9
_PROPAGATION_PASSES = 20
_MIN_AGREEMENT = 0.75
_MAX_GROWTH_OF_CUT = 1.25
_MAX_BALANCING_FACTOR = 2.0


def nearest_neighbours(embeddings: Tensor, count: int) -> Tensor:
    """Return the indices (items, count) of each item's nearest others by cosine, with the nearest first."""
    directions, parts = _directions(embeddings), []
    for first in range(0, len(directions), _ROWS_COMPARED_AT_ONCE):
        similarities = directions[first : first + _ROWS_COMPARED_AT_ONCE] @ directions.T
        similarities.diagonal(first).fill_(-torch.inf)
        parts.append(similarities.topk(min(count, len(embeddings) - 1)).indices)
    return torch.cat(parts)


def joined(students: Tensor, graph_encoders: Tensor) -> Tensor:
    """Return embeddings whose cosine is a weighted mean of the cosines of these two kinds."""
    return torch.cat([_directions(students), _GRAPH_ENCODERS_WEIGHT**0.5 * _directions(graph_encoders)], 1)


def _directions(embeddings: Tensor) -> Tensor:
    return functional.normalize(embeddings - embeddings.mean(0))


def auto_neighbour_count(probs: Tensor, most: int = MAX_AUTO_NEIGHBOURS) -> int:
    """Return a number of neighbours that is several times smaller than the typical class. It may be 0."""
    sizes = functional.one_hot(probs.argmax(-1), probs.shape[-1]).sum(0)
    return min(most, int(sizes[sizes > 0].median()) // _ITEMS_PER_CLASS_PER_NEIGHBOUR)


def propagate(probs: Tensor, neighbours: Tensor, is_gold: Tensor) -> Tensor:
    """Spread the labels along the graph, as in label propagation (Zhou and others, 2004).

    Each item repeatedly takes the mean of the items that it is linked to in either direction, mixed with a
    little of its own first label. Gold items keep their labels.
    """
    if not neighbours.numel():
        return probs
    degrees = neighbours.shape[1] + torch.bincount(neighbours.flatten(), minlength=len(probs))
    weights = torch.where(is_gold, 0, _NEIGHBOURS_WEIGHT)[:, None, None]
    table = probs
    for _ in range(_PROPAGATION_PASSES):
        sums = torch.zeros_like(probs)
        for column in neighbours.T:
            sums.add_(table[column]).index_add_(0, column, table)
        table = torch.lerp(probs, sums / degrees[:, None, None], weights)
    return table


def follows_graph(probs: Tensor, neighbours: Tensor) -> Tensor:
    """Return, for each choice, whether its labels follow the graph.

    They do if, in three of four classes, most items' neighbours give them the class that they have.
    """
    chosen = functional.one_hot(probs.argmax(-1), probs.shape[-1])
    votes = sum((probs[column] for column in neighbours.T), torch.zeros_like(probs))
    voted = functional.one_hot(votes.argmax(-1), probs.shape[-1])
    agreement = ((chosen * voted).sum(0) / chosen.sum(0)).nanquantile(0.25, dim=-1, interpolation="lower")
    return agreement >= _MIN_AGREEMENT


def balance_if_supported(probs: Tensor, neighbours: Tensor, is_gold: Tensor, shares: Tensor) -> Tensor | None:
    """Move the silver's labels towards `shares`, or return None if the graph speaks against these shares.

    The true shares put the borders between classes where few links cross them. Wrong shares force a border
    through a cluster, which cuts many more links. The rescaling is limited, in case this test is misled.
    """

    def with_balanced_silver(max_factor: float) -> Tensor:
        return probs.index_put((~is_gold,), balance(probs[~is_gold], shares, max_factor))

    def cut_links(table: Tensor) -> int:
        classes = table.argmax(-1)
        return int((classes[neighbours] != classes[:, None]).sum())

    if cut_links(with_balanced_silver(torch.inf)) > _MAX_GROWTH_OF_CUT * cut_links(probs):
        return None
    return with_balanced_silver(_MAX_BALANCING_FACTOR)
