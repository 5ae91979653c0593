"""Masks random tokens in training, so that a model must learn from more than the most obvious cue."""

from typing import Any

import torch
from torch import Tensor


class Masker:
    def __init__(self, tokenizer: Any) -> None:
        self._mask = tokenizer.mask_token_id or tokenizer.unk_token_id or 0
        self._special = torch.tensor([tokenizer.pad_token_id or 0, *tokenizer.all_special_ids])
        self._vocabulary = len(tokenizer)

    def __call__(self, ids: Tensor, share: float) -> Tensor:
        """Replace each text token by the mask token with the probability `share`.

        Padding, special tokens and a span's markers, which lie past the vocabulary, stay as they are.
        """
        is_text = (ids < self._vocabulary) & ~torch.isin(ids, self._special)
        return ids.masked_fill(is_text & (torch.rand(ids.shape) < share), self._mask)
