"""Masks random tokens in training, so that a model must learn from more than the most obvious cue."""

from typing import Any

import torch
from torch import nn

from propray.training.transforms.base import Batch


class Masker:
    """A transform that replaces each text token by the mask token with the probability `share`.

    Padding, special tokens and a span's markers, which lie past the vocabulary, stay as they are.
    """

    def __init__(self, tokenizer: Any, share: float) -> None:
        self._share = share
        self._mask = tokenizer.mask_token_id or tokenizer.unk_token_id or 0
        self._special = torch.tensor([tokenizer.pad_token_id or 0, *tokenizer.all_special_ids])
        self._vocabulary = len(tokenizer)

    def __call__(self, batch: Batch, network: nn.Module, step: int) -> Batch:
        ids = batch.tensors["input_ids"]
        self._special = self._special.to(ids.device)
        is_text = (ids < self._vocabulary) & ~torch.isin(ids, self._special)
        masked = ids.masked_fill(
            is_text & (torch.rand(ids.shape, device=ids.device) < self._share), self._mask
        )
        return Batch({**batch.tensors, "input_ids": masked}, batch.draws)

    def state_dict(self) -> dict[str, Any]:
        """Return nothing, because the loop seeds the random numbers by step."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def summary(self) -> dict[str, Any]:
        return {}
