"""The two ways in which per-word scores become a distribution over tags."""

from typing import NamedTuple

import torch
import torchcrf
from torch import Tensor, nn
from torch.nn import functional

from propray.nn import crf
from propray.nn.crf_scan import log_partitions_and_marginals


class Sequences(NamedTuple):
    """The words of some tag sequences, laid end to end."""

    emissions: Tensor
    """The score of each tag, as (words, tags)."""
    is_first: Tensor
    is_soft: Tensor
    """Whether each word's sequence is judged by its marginals, and not by the likelihood of its tags."""
    longest: int
    """An upper limit on the length of a sequence."""


class LinearHead(nn.Module):
    """A head that takes an independent softmax over the tags of each word."""

    def transitions(self) -> crf.Transitions | None:
        return None

    def forward(self, sequences: Sequences, tags: Tensor) -> tuple[Tensor, Tensor]:
        """Return each word's part of the negative log-likelihood of `tags`, and its log marginals."""
        log_marginals = sequences.emissions.float().log_softmax(1)
        return -log_marginals.gather(1, tags[:, None])[:, 0], log_marginals


class CrfHead(nn.Module):
    """A linear-chain CRF, with pytorch-crf's parameters and likelihood. Marginals are over legal paths."""

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.crf = torchcrf.CRF(tags, batch_first=True)

    def transitions(self) -> crf.Transitions:
        return crf.Transitions(self.crf.start_transitions, self.crf.transitions, self.crf.end_transitions)

    def forward(self, sequences: Sequences, tags: Tensor) -> tuple[Tensor, Tensor]:
        """Return each word's part of the negative log-likelihood of `tags`, and its log marginals."""
        emissions, is_first, is_soft, longest = sequences
        start, step, end = transitions = self.transitions()
        terms, log_marginals = log_partitions_and_marginals(
            emissions, is_first, transitions, is_soft, longest
        )
        chosen = functional.one_hot(tags, len(start)).double()
        entering = torch.where(is_first[:, None], start.double(), chosen.roll(1, 0) @ step.double())
        path = (chosen * (emissions + entering + end * is_first.roll(-1)[:, None])).sum(1)
        return (terms - path).float(), log_marginals.float()
