"""Batched decoding and marginals over BIO tags, restricted to legal sequences.

Tag 0 is O; label k, counted from 0, has B at 1 + 2k and I at 2 + 2k. Emissions are (batch, words, tags),
padded on the right, and `lengths` are at least 1. Nothing here waits on the device.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# Finite, so that gradients through a forbidden step are zero and not NaN.
_FORBIDDEN = -1e9


class Transitions(NamedTuple):
    """The transition scores of a linear-chain CRF."""

    start: Tensor
    """The score of starting with each tag, as (tags,)."""
    step: Tensor
    """The score of each tag following another, as (from, to)."""
    end: Tensor
    """The score of ending with each tag, as (tags,)."""

    @classmethod
    def flat(cls, tags: int) -> "Transitions":
        """Return transitions whose scores are all zero."""
        return cls(torch.zeros(tags), torch.zeros(tags, tags), torch.zeros(tags))

    def legal(self) -> "Transitions":
        """Return fp32 scores under which an I may follow only the B or I of its own label."""
        tag = torch.arange(len(self.start), device=self.start.device)
        inside = (tag > 0) & (tag % 2 == 0)
        label = (tag + 1) // 2
        illegal = inside[None, :] & (label[:, None] != label[None, :])
        return Transitions(
            self.start.float().masked_fill(inside, _FORBIDDEN),
            self.step.float().masked_fill(illegal, _FORBIDDEN),
            self.end.float(),
        )


def word_mask(lengths: Tensor, words: int) -> Tensor:
    """Return a (batch, words) mask that is true for words and false for padding."""
    return torch.arange(words, device=lengths.device) < lengths[:, None]


def viterbi(emissions: Tensor, lengths: Tensor, transitions: Transitions) -> Tensor:
    """Return the best legal tag path of each row, as (batch, words), with O past each length."""
    start, step, end = transitions.legal()
    # Sums of log-scores lose the argmax in bf16 on long rows.
    columns = emissions.float().unbind(1)
    mask = word_mask(lengths, len(columns))
    same_tag = torch.arange(len(start), device=emissions.device)

    best = start + columns[0]
    pointers = []
    for word in range(1, len(columns)):
        reached, pointer = (best[:, :, None] + step).max(1)
        is_word = mask[:, word, None]
        best = torch.where(is_word, reached + columns[word], best)
        best = best - best.amax(1, keepdim=True)
        pointers.append(torch.where(is_word, pointer, same_tag))

    path = [(best + end).argmax(1, keepdim=True)]
    for pointer in reversed(pointers):
        path.append(pointer.gather(1, path[-1]))
    return torch.cat(path[::-1], dim=1) * mask


def log_marginals(emissions: Tensor, lengths: Tensor, transitions: Transitions) -> Tensor:
    """Return log P(tag at word) over legal paths, as (batch, words, tags).

    The values past each length are meaningless.
    """
    start, step, end = transitions.legal()
    columns = emissions.float().unbind(1)
    mask = word_mask(lengths, len(columns))

    # Each message is normalised, or fp32 would run out of digits on long rows.
    forward = [start + columns[0]]
    for column in columns[1:]:
        forward.append(((forward[-1][:, :, None] + step).logsumexp(1) + column).log_softmax(1))
    backward = [end.expand_as(columns[0])]
    for word in range(len(columns) - 1, 0, -1):
        message = (step + (columns[word] + backward[-1])[:, None, :]).logsumexp(2).log_softmax(1)
        backward.append(torch.where(mask[:, word, None], message, end))
    return (torch.stack(forward, 1) + torch.stack(backward[::-1], 1)).log_softmax(2)


def by_class(log_tags: Tensor) -> Tensor:
    """Merge the log-probabilities of B and I for each label, and keep O: (..., 1 + 2k) -> (..., 1 + k)."""
    return torch.cat([log_tags[..., :1], torch.logaddexp(log_tags[..., 1::2], log_tags[..., 2::2])], dim=-1)
