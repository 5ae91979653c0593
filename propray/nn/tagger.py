"""An encoder, a projection of each word's first token, and a head."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from propray.nn import crf
from propray.nn.heads import HEADS


class Tagger(nn.Module):
    def __init__(self, encoder: PreTrainedModel, labels: int, head: str, dropout: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = nn.Dropout(dropout)
        self.projection = nn.Linear(encoder.config.hidden_size, 1 + 2 * labels)
        self.head = HEADS[head](1 + 2 * labels)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        positions: Tensor,
        lengths: Tensor,
        tags: Tensor | None = None,
        probs: Tensor | None = None,
        soft: Tensor | None = None,
    ) -> Tensor:
        """Emissions (batch, words, tags), or with targets the loss summed over rows.

        `positions` (batch, words) holds each word's first token, so the words lie to the left and the mask
        has no holes. Rows where `soft` is set learn from `probs` (batch, words, 1 + labels), the others
        from `tags` (batch, words). The loss is here so that DDP sees the CRF's parameters used.
        """
        hidden = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        words = hidden.gather(1, positions[:, :, None].expand(-1, -1, hidden.shape[2]))
        with torch.autocast(words.device.type, enabled=False):
            emissions = self.projection(self.dropout(words.float()))
            if tags is None:
                return emissions
            losses = self.head.nll(emissions, lengths, tags)
            if probs is not None and soft is not None:
                # `probs` is zero past each length.
                marginals = crf.by_class(self.head.log_marginals(emissions, lengths))
                losses = torch.where(soft, -(probs * marginals).sum((1, 2)), losses)
            return losses.sum()
