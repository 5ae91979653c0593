"""Embeds texts with a pretrained encoder, so that they can be compared by meaning."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from propray.models.runtime import Runtime
from propray.nn.batch import Batch
from propray.nn.encoders import load_encoder, load_tokenizer, longest_input
from propray.nn.flat_encoders import encode_tokens
from propray.nn.precision import for_inference
from propray.tasks.batching import by_example, default_budget, pack_batches, run_batches, sorted_batches
from propray.tasks.tokenizing import Tokens
from propray.text.flat import FlatTexts

_MAX_TOKENS = 128


class Embedder:
    """A function that gives the mean of an encoder's output over the first tokens of each text."""

    def __init__(self, name: str) -> None:
        runtime, encoder = Runtime.of("auto"), load_encoder(name)
        max_tokens = min(_MAX_TOKENS, longest_input(encoder.config) or _MAX_TOKENS)
        self._tokens, self._device = Tokens(load_tokenizer(name), max_tokens), runtime.device
        self._encoder = for_inference(encoder.eval(), runtime.precision, runtime.device, 0)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        ids, _, bounds = self._tokens.encode(FlatTexts.of(list(texts)))
        starts, stops = bounds[:-1], np.minimum(bounds[1:], bounds[:-1] + self._tokens.room)
        examples = {"input_ids": self._tokens.windows(ids, [(starts, stops)])}
        batches = pack_batches(examples, sorted_batches(examples, default_budget(self._device)), self._device)
        return by_example(run_batches(self._pool, batches, self._device))

    def _pool(self, batch: Batch) -> Tensor:
        return batch.tokens.mean(encode_tokens(self._encoder, batch))
