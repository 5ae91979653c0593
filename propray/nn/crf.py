"""Batched decoding and marginals over BIO tags, restricted to legal sequences. `crf_scan` is for training.

Tag 0 is O; label k, counted from 0, has B at 1 + 2k and I at 2 + 2k. Emissions are (batch, words, tags),
padded on the right, and `lengths` are at least 1. Nothing here waits on the device.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# Finite, so that gradients through a forbidden step are zero and not NaN.
_FORBIDDEN = -1e9
_TINY = 1e-100


class Transitions(NamedTuple):
    """The transition scores of a linear-chain CRF."""

    start: Tensor
    """The score of starting with each tag, as (tags,)."""
    step: Tensor
    """The score of each tag following another, as (from, to)."""
    end: Tensor
    """The score of ending with each tag, as (tags,)."""

    @classmethod
    def flat(cls, tags: int, device: torch.device | None = None) -> "Transitions":
        """Return transitions whose scores are all zero."""
        return cls(*(torch.zeros(shape, device=device) for shape in ((tags,), (tags, tags), (tags,))))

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


def viterbi(emissions: Tensor, lengths: Tensor, transitions: Transitions | None) -> Tensor:
    """Return the best legal tag path of each row, as (batch, words), with O past each length.

    Without transitions, the cost grows with the number of tags and not with its square.
    """
    start, step, end = (transitions or Transitions.flat(emissions.shape[2], emissions.device)).legal()
    # Sums of log-scores lose the argmax in bf16 on long rows. With the batch last, every step vectorises.
    columns = emissions.float().permute(1, 2, 0).contiguous().unbind()
    mask = word_mask(lengths, len(columns))
    is_word, steps = mask.T.contiguous().unbind(), step.unsqueeze(2)

    best = [start.unsqueeze(1) + columns[0]]
    for word in range(1, len(columns)):
        before = best[-1] - best[-1].amax(0)
        if transitions:
            reached = (before.unsqueeze(1) + steps).amax(0) + columns[word]
        else:
            # O and B follow the best tag, whose score is now 0. An I follows its own label's B or I.
            reached = columns[word].clone()
            reached[2::2].add_(torch.maximum(before[1::2], before[2::2]))
        best.append(torch.where(is_word[word], reached, before))

    # Finding the tag before only the chosen one is far cheaper than keeping a pointer for every tag.
    path, into = [(best[-1].T + end).argmax(1)], step.T.contiguous()
    for word in range(len(columns) - 1, 0, -1):
        previous = (into.index_select(0, path[-1]) + best[word - 1].T).argmax(1)
        path.append(torch.where(is_word[word], previous, path[-1]))
    return torch.stack(path[::-1], 1) * mask


def log_marginals(emissions: Tensor, lengths: Tensor, transitions: Transitions) -> Tensor:
    """Return log P(tag at word) over legal paths, as (batch, words, tags).

    The values past each length are meaningless.
    """
    # Probabilities make each step a matrix product. They would underflow in fp32.
    start, step, end = (scores.double().exp() for scores in transitions.legal())
    columns = emissions.double().softmax(2).clamp(min=_TINY).unbind(1)
    mask = word_mask(lengths, len(columns))

    forward = [_normalised(start * columns[0])]
    for column in columns[1:]:
        forward.append(_normalised(forward[-1] @ step * column))
    backward = [end.expand_as(columns[0])]
    for word in range(len(columns) - 1, 0, -1):
        message = _normalised(columns[word] * backward[-1] @ step.T)
        backward.append(torch.where(mask[:, word, None], message, end))
    joint = torch.stack(forward, 1) * torch.stack(backward[::-1], 1)
    return _normalised(joint).clamp(min=_TINY).log().float()


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)


def by_class(log_tags: Tensor) -> Tensor:
    """Merge the log-probabilities of B and I for each label, and keep O: (..., 1 + 2k) -> (..., 1 + k)."""
    return torch.cat([log_tags[..., :1], torch.logaddexp(log_tags[..., 1::2], log_tags[..., 2::2])], dim=-1)
