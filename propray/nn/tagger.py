"""The tagging network: an encoder, a projection of each word's first token, and a head."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from propray.nn import crf
from propray.nn.batch import Batch, Segments, upload
from propray.nn.flat_encoders import encode_tokens
from propray.nn.heads import CrfHead, LinearHead, Sequences

_INITIAL_SPAN_BIAS = -5.0
"""The initial bias of B and I where each label has its own tag sequence, which is nearly all O."""


class Tagger(nn.Module):
    def __init__(
        self,
        encoder: PreTrainedModel,
        labels: int,
        head: str,
        dropout: float,
        layered: bool = False,
        max_words: int = 1,
    ) -> None:
        """Build the network.

        `layered` gives each label its own sequence of O, B and I, called a layer. The layers share the head.
        A step takes the same number of operations for all rows of up to `max_words` words.
        """
        super().__init__()
        width = encoder.config.hidden_size
        self.layers, tags = (labels, 3) if layered else (1, 1 + 2 * labels)
        self.encoder, self._max_words = encoder, max_words
        self.dropout = nn.Dropout(dropout)
        self.lstm = (
            nn.LSTM(width, width // 2, batch_first=True, bidirectional=True) if head == "lstm_crf" else None
        )
        self.projection = nn.Linear(width // 2 * 2 if self.lstm else width, self.layers * tags)
        self.head = LinearHead() if head == "linear" else CrfHead(tags)
        if layered:
            self.projection.bias.data.view(labels, 3)[:, 1:] = _INITIAL_SPAN_BIAS

    def forward(self, batch: Batch) -> Tensor:
        """Return the emissions (words, layers * tags), or if the batch has targets the loss summed over rows.

        The batch's `positions` are each word's first token. A row has either `tags` (words, layers) or
        `probs` (words, layers, classes). The loss is here so that DDP sees the CRF's parameters used.
        """
        emissions = self.emissions(batch)
        if "tags" not in batch.tensors and "probs" not in batch.tensors:
            return emissions
        with torch.autocast(emissions.device.type, enabled=False):
            tags, _ = self._targets_per_word(batch, "tags", 1)
            probs, is_soft = self._targets_per_word(
                batch, "probs", (emissions.shape[1] // self.layers + 1) // 2
            )
            sequences = self._sequences(emissions, batch, is_soft)
            losses, log_marginals = self.head(sequences, tags[:, 0].long())
            soft_losses = -(probs * crf.by_class(log_marginals)).sum(1)
            return torch.where(sequences.is_soft, soft_losses, losses).sum()

    def emissions(self, batch: Batch) -> Tensor:
        tokens, positions = encode_tokens(self.encoder, batch), batch.tensors["positions"]
        with torch.autocast(tokens.device.type, enabled=False):
            if not (self.training or self.lstm):
                # Picking the words after the projection copies far less.
                return self.projection(tokens.float()).index_select(0, positions)
            words = self.dropout(tokens.index_select(0, positions).float())
            if self.lstm:
                words = _run_lstm(self.lstm, words, batch.bounds["positions"])
            return self.projection(words)

    def class_marginals(self, batch: Batch) -> Tensor:
        """Return each word's class probabilities over the legal paths, as (words, layers, classes)."""
        emissions = self.emissions(batch)
        with torch.autocast(emissions.device.type, enabled=False):
            is_soft = emissions.new_ones(len(emissions), dtype=torch.bool)
            sequences = self._sequences(emissions, batch, is_soft)
            _, log_marginals = self.head(sequences, torch.zeros_like(sequences.is_first, dtype=torch.int64))
            return crf.by_class(log_marginals).exp().unflatten(0, (self.layers, -1)).transpose(0, 1)

    def _sequences(self, emissions: Tensor, batch: Batch, is_soft: Tensor) -> Sequences:
        words: Segments = batch.positions  # type: ignore[assignment]
        return Sequences(
            one_layer_after_another(emissions, self.layers),
            (words.position == 0).repeat(self.layers),
            is_soft.repeat(self.layers),
            max(self._max_words, words.mask.shape[1]),
        )

    def _targets_per_word(self, batch: Batch, name: str, width: int) -> tuple[Tensor, Tensor]:
        """Return the targets (layers * words, width), and whether each word has any. Others get zeros."""
        positions = batch.tensors["positions"]
        table = positions.new_zeros(len(positions), self.layers * width, dtype=torch.float32)
        has_targets = np.zeros(len(positions), bool)
        if name in batch.tensors:
            has_targets = np.repeat(np.diff(batch.bounds[name]) > 0, np.diff(batch.bounds["positions"]))
            rows = upload(np.flatnonzero(has_targets), table.device)
            table.index_copy_(0, rows, batch.tensors[name].view(len(rows), -1).float())
        return one_layer_after_another(table, self.layers), upload(has_targets, table.device)


def one_layer_after_another(table: Tensor, layers: int) -> Tensor:
    """Give each layer's words rows of their own: (words, layers * width) -> (layers * words, width)."""
    return table.unflatten(1, (layers, table.shape[1] // layers)).transpose(0, 1).flatten(0, 1)


def _run_lstm(lstm: nn.LSTM, words: Tensor, bounds: np.ndarray) -> Tensor:
    """Run the LSTM over each row of flat words, which it needs by position and with the longest row first."""
    lengths = np.diff(bounds)
    positions = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    order = np.lexsort((-np.repeat(lengths, lengths), positions))
    packed = nn.utils.rnn.PackedSequence(
        words.index_select(0, upload(order, words.device)), torch.from_numpy(np.bincount(positions))
    )
    return lstm(packed)[0].data.index_select(0, upload(np.argsort(order), words.device))
