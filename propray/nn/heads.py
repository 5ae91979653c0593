"""The two ways in which per-word scores become a distribution over tags. All work is in fp32."""

import torch
import torchcrf
from torch import Tensor, nn

from propray.nn import crf


class LinearHead(nn.Module):
    """A head that takes an independent softmax over the tags of each word."""

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.tags = tags

    def transitions(self) -> crf.Transitions:
        return crf.Transitions.flat(self.tags)

    def log_marginals(self, emissions: Tensor, lengths: Tensor) -> Tensor:
        return emissions.float().log_softmax(-1)

    def nll(self, emissions: Tensor, lengths: Tensor, tags: Tensor) -> Tensor:
        """Return the negative log-likelihood of each row."""
        chosen = self.log_marginals(emissions, lengths).gather(2, tags[:, :, None])[:, :, 0]
        return -(chosen * crf.word_mask(lengths, tags.shape[1])).sum(1)


class CrfHead(nn.Module):
    """A linear-chain CRF, whose parameters and loss are pytorch-crf's."""

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.crf = torchcrf.CRF(tags, batch_first=True)

    def transitions(self) -> crf.Transitions:
        return crf.Transitions(self.crf.start_transitions, self.crf.transitions, self.crf.end_transitions)

    def log_marginals(self, emissions: Tensor, lengths: Tensor) -> Tensor:
        transitions = crf.Transitions(*(scores.to(emissions.device) for scores in self.transitions()))
        return crf.log_marginals(emissions, lengths, transitions)

    def nll(self, emissions: Tensor, lengths: Tensor, tags: Tensor) -> Tensor:
        """Return the negative log-likelihood of each row."""
        with torch.autocast(emissions.device.type, enabled=False):
            return -self.crf(emissions.float(), tags, crf.word_mask(lengths, tags.shape[1]), reduction="none")


Head = LinearHead | CrfHead
HEADS: dict[str, type[Head]] = {"linear": LinearHead, "crf": CrfHead, "lstm_crf": CrfHead}
