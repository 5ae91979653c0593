"""Masks random tokens in training, so that a model must learn from more than the most obvious cue."""

from typing import Any

import torch
from torch import nn

from propray.nn.batch import upload
from propray.training.batches import DrawnBatch


class Masker:
    """A transform that replaces each text token by the mask token with the probability `share`.

    Special tokens and a span's markers, which lie past the vocabulary, stay as they are.
    """

    def __init__(self, tokenizer: Any, share: float, device: torch.device) -> None:
        self._share = share
        self._mask = tokenizer.mask_token_id or tokenizer.unk_token_id or 0
        is_text = torch.ones(len(tokenizer) + 1, dtype=torch.bool)
        is_text[[*tokenizer.all_special_ids, -1]] = False
        self._is_text = upload(is_text, device)
        """Whether each id is a token of text. The last entry stands for all ids past the vocabulary."""

    def __call__(self, drawn: DrawnBatch, network: nn.Module, step: int) -> DrawnBatch:
        ids = drawn.batch.tensors["input_ids"]
        is_text = self._is_text.index_select(0, ids.clamp(max=len(self._is_text) - 1))
        is_hidden = is_text & (torch.rand(ids.shape, device=ids.device) < self._share)
        return drawn._replace(
            batch=drawn.batch.with_tensor("input_ids", ids.masked_fill(is_hidden, self._mask))
        )

    def state_dict(self) -> dict[str, Any]:
        """Return nothing, because the loop seeds the random numbers by step."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def summary(self) -> dict[str, Any]:
        return {}
