"""Turns text into token ids, and examples into padded batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from propray.tasks.base import Example


class Tokens:
    """A wrapper around a tokenizer that encodes text, adds special tokens and pads batches."""

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        # "<mask>" in a user's text is six characters, not an instruction.
        self.backend.encode_special_tokens = True
        self.unknown, self._padding = tokenizer.unk_token_id or 0, tokenizer.pad_token_id or 0
        self._special = frozenset(tokenizer.all_special_ids) - {self.unknown}

        probe = self.backend.encode("a")
        inner = [index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self.prefix, self.suffix = probe.ids[: inner[0]], probe.ids[inner[-1] + 1 :]
        self.room = max_tokens - len(self.prefix) - len(self.suffix)
        """The number of tokens that a window has left for text, after its special tokens."""

    def encode(self, texts: list[str]) -> list[tuple[list[int], Any]]:
        """Return each text's ids, without special tokens, and the encoding that has their `offsets`."""
        # A vocabulary can hold the special tokens as ordinary pieces too.
        return [
            ([self.unknown if token in self._special else token for token in encoding.ids], encoding)
            for encoding in self.backend.encode_batch(texts, add_special_tokens=False)
        ]

    def window(self, ids: Sequence[int]) -> np.ndarray:
        """Put the special tokens around `ids`. An empty text becomes one unknown token."""
        return np.array([*self.prefix, *(ids or [self.unknown]), *self.suffix], np.int32)

    def batch(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """Return the examples' padded `input_ids` and their `attention_mask`."""
        lengths = torch.tensor([len(example["input_ids"]) for example in examples])
        return {
            "input_ids": padded(examples, "input_ids", int(lengths.max()), self._padding),
            "attention_mask": (torch.arange(int(lengths.max())) < lengths[:, None]).long(),
        }


def truncate_middle(ids: list[int], room: int) -> list[int]:
    """Return at most `room` ids, keeping both ends and dropping the middle."""
    return ids if len(ids) <= room else ids[: room - room // 2] + ids[len(ids) - room // 2 :]


def padded(examples: Sequence[Example], name: str, width: int, fill: float) -> Tensor:
    """Stack the examples' arrays called `name` into an (examples, width) tensor, padded with `fill`.

    It is float32 if `fill` is a float, and otherwise int64. An example without `name` is all padding.
    """
    table = np.full((len(examples), width), fill, np.float32 if isinstance(fill, float) else np.int64)
    for row, example in zip(table, examples, strict=True):
        if name in example:
            row[: len(example[name])] = example[name]
    return torch.from_numpy(table)
