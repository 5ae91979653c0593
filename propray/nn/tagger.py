"""The tagging network: an encoder, a projection of each word's first token, and a head."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from propray.nn import crf
from propray.nn.heads import HEADS

_INITIAL_SPAN_BIAS = -5.0
"""The initial bias of B and I where each label has its own tag sequence, which is nearly all O."""


class Tagger(nn.Module):
    def __init__(
        self, encoder: PreTrainedModel, labels: int, head: str, dropout: float, layered: bool = False
    ) -> None:
        """Build the network.

        `layered` gives each label its own sequence of O, B and I, called a layer. The layers share the head.
        """
        super().__init__()
        width = encoder.config.hidden_size
        self.layers, tags = (labels, 3) if layered else (1, 1 + 2 * labels)
        self.encoder = encoder
        self.dropout = nn.Dropout(dropout)
        self.lstm = (
            nn.LSTM(width, width // 2, batch_first=True, bidirectional=True) if head == "lstm_crf" else None
        )
        self.projection = nn.Linear(width // 2 * 2 if self.lstm else width, self.layers * tags)
        self.head = HEADS[head](tags)
        if layered:
            self.projection.bias.data.view(labels, 3)[:, 1:] = _INITIAL_SPAN_BIAS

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
        """Return the emissions (batch, words, layers * tags), or with targets the loss summed over rows.

        `positions` (batch, words) holds each word's first token, so the words lie to the left and the mask
        has no holes. Rows where `soft` is set learn from `probs` (batch, words, layers, classes), the others
        from `tags` (batch, words, layers). The loss is here so that DDP sees the CRF's parameters used.
        """
        hidden = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        words = hidden.gather(1, positions[:, :, None].expand(-1, -1, hidden.shape[2]))
        with torch.autocast(words.device.type, enabled=False):
            words = self.dropout(words.float())
            if self.lstm:
                packed = nn.utils.rnn.pack_padded_sequence(words, lengths.cpu(), True, enforce_sorted=False)
                words = nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0]
            emissions = self.projection(words)
            if tags is None:
                return emissions
            emissions = _layers_to_rows(emissions.unflatten(2, (self.layers, -1)))
            lengths = self._repeat_per_layer(lengths)
            losses = self.head.nll(emissions, lengths, _layers_to_rows(tags))
            if probs is not None and soft is not None:
                # `probs` is zero past each length.
                marginals = crf.by_class(self.head.log_marginals(emissions, lengths))
                soft_losses = -(_layers_to_rows(probs) * marginals).sum((1, 2))
                losses = torch.where(self._repeat_per_layer(soft), soft_losses, losses)
            return losses.sum()

    def class_marginals(self, emissions: Tensor, lengths: Tensor) -> Tensor:
        """Return each word's class probabilities in the shape of `probs`, from the emissions."""
        rows = _layers_to_rows(emissions.unflatten(2, (self.layers, -1)))
        with torch.autocast(emissions.device.type, enabled=False):
            marginals = crf.by_class(self.head.log_marginals(rows, self._repeat_per_layer(lengths))).exp()
        return marginals.unflatten(0, (-1, self.layers)).transpose(1, 2)

    def _repeat_per_layer(self, per_row: Tensor) -> Tensor:
        return per_row[:, None].expand(-1, self.layers).flatten()


def _layers_to_rows(layered: Tensor) -> Tensor:
    """Make each layer a row of its own: (batch, words, layers, ...) -> (batch * layers, words, ...)."""
    return layered.transpose(1, 2).flatten(0, 1)
