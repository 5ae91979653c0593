"""The CRF's forward and backward passes for training, in a fixed number of operations at any row length.

Each word is a matrix that takes the weights of the tags before it to the weights of its own. A row's first
word forgets what came before, so all rows of a flat batch form one chain. Neighbouring matrices are
multiplied in a binary tree, and the messages are then passed down that tree in both directions.
"""

import torch
from torch import Tensor
from torch.nn import functional

from propray.nn.crf import Transitions

_TINY = 1e-300


def log_partitions_and_marginals(
    emissions: Tensor, is_first: Tensor, transitions: Transitions, is_constrained: Tensor, longest: int
) -> tuple[Tensor, Tensor]:
    """Return each word's term of its row's log partition function, and its tags' log marginals.

    `emissions` is (words, tags), and no row has more than `longest` words. Rows whose words are
    `is_constrained` have only the legal paths, and the others have all.
    """
    words, tags = emissions.shape
    depth = (longest - 1).bit_length()
    # Products of probabilities would underflow in fp32.
    emissions = emissions.double()
    free, legal = ([scores.double().exp() for scores in kind] for kind in (transitions, transitions.legal()))
    end = free[2]
    links = torch.stack([free[1], legal[1], end[:, None] * free[0], end[:, None] * legal[0]])
    # Padding words are rows of their own, and the first of them closes the last real row.
    padding = 2**depth - words % 2**depth
    kinds = functional.pad(is_constrained + 2 * is_first, (0, padding), value=2)
    peaks = emissions.detach().amax(1, keepdim=True)
    weights = functional.pad((emissions - peaks).exp(), (0, 0, 0, padding), value=1)
    word_links = (functional.one_hot(kinds, 4).double() @ links.flatten(1)).unflatten(1, (tags, tags))

    levels = [word_links * weights[:, None, :]]
    for _ in range(depth):
        left, right = levels[-1].unflatten(0, (-1, 2)).unbind(1)
        levels.append(_scaled(left @ right))
    # A block of the top level holds a first word, so what leaves it does not depend on what enters it.
    blocks, ones = levels.pop(), weights.new_ones(1, 1, tags)
    before = torch.cat([ones, blocks[:-1].sum(1, keepdim=True)])
    after = torch.cat([blocks[1:].sum(2, keepdim=True), ones.mT])
    for level in reversed(levels):
        left, right = level.unflatten(0, (-1, 2)).unbind(1)
        before = torch.stack([before, _scaled(_row_times(before, left))], 1).flatten(0, 1)
        after = torch.stack([_scaled(_row_times(after.mT, right.mT).mT), after], 1).flatten(0, 1)

    before = before / before.sum(2, keepdim=True)
    joint = _row_times(before, word_links)[:words, 0].clamp(min=_TINY).log() + emissions
    # A first word's link holds the end score of the row before, which belongs to that row.
    log_ends = (before[: words + 1, 0] @ end).log() * functional.pad(is_first, (0, 1), value=True)
    terms = joint.logsumexp(1) - log_ends[:-1] + log_ends[1:]
    return terms, (joint + after[:words, :, 0].clamp(min=_TINY).log()).log_softmax(1)


def _row_times(rows: Tensor, matrices: Tensor) -> Tensor:
    """Return `rows @ matrices` for rows of the shape (batch, 1, tags).

    The gradient of `@` would be an outer product, which torch on CUDA cannot compute without a C compiler.
    """
    return (rows.mT * matrices).sum(1, keepdim=True)


def _scaled(matrices: Tensor) -> Tensor:
    """Scale each matrix to sum to 1. No result depends on these factors, so they need no gradient."""
    return matrices / matrices.detach().sum((1, 2), keepdim=True).clamp(min=_TINY)
