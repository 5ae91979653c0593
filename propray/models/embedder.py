"""Embeds texts with a frozen encoder, so that they can be compared by meaning."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn import functional

from propray.models.runtime import Runtime
from propray.nn.batch import Batch
from propray.nn.encoders import load_encoder, load_tokenizer, longest_input
from propray.nn.flat_encoders import encode_tokens
from propray.nn.gru import GruEncoder
from propray.nn.pooling import Pooling
from propray.nn.pooling_files import load_pooling
from propray.nn.precision import for_inference
from propray.records import GPU_SHARD_SCALE, SHARD_CHARACTERS, SHARD_ROWS
from propray.tasks.batching import (
    Batches,
    by_example,
    default_budget,
    pack_batches,
    run_batches,
    sorted_batches,
)
from propray.tasks.classification.long_texts import encode_texts
from propray.tasks.tokenizing import Tokens


class Embedder:
    """An encoder that gives each text a vector, pooled as the encoder's folder says, or else by the mean.

    It reads `max_tokens` at a time, or as many as the encoder can. `long_text` takes the values of
    `model.long_text`, and a text's windows are averaged. The runtime defaults to that of `tag`.
    """

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        runtime: Runtime | None = None,
        *,
        max_tokens: int = 256,
        long_text: str = "start",
    ) -> None:
        runtime, encoder = runtime or Runtime("auto"), load_encoder(name, revision).eval()
        self._device, self._long_text = runtime.device, long_text
        self._budget = runtime.token_budget or default_budget(self._device)
        window = min(max_tokens, longest_input(encoder.config) or max_tokens)
        self._tokens = Tokens(load_tokenizer(name, revision), window)
        self._pooling = (load_pooling(name, revision) or Pooling()).to(self._device)
        # A GRU is untrained until a run trains it, so only its word vectors mean anything.
        self._has_word_vectors = isinstance(encoder, GruEncoder)
        token_width = encoder.config.width if self._has_word_vectors else encoder.config.hidden_size
        self.width: int = self._pooling.width(token_width)
        self._encoder: Any = for_inference(encoder, runtime.precision, self._device, runtime.expected_rows)

    def embed(self, texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Return a float32 vector of unit length for each text, as (texts, width). A null counts as empty.

        The texts go through in shards, so only the result grows with their number.
        """
        vectors = np.empty((len(texts), self.width), np.float32)
        if not len(texts):
            return vectors
        texts = texts.cast(pa.large_string()).fill_null("")
        shards = self._shards(texts)
        # A thread tokenizes the next shard while the device works on this one.
        with ThreadPoolExecutor(1) as executor:
            started = (executor.submit(self._prepare, texts[shard]) for shard in shards)
            preparing: Any = next(started)
            for shard in shards:
                (batches, bounds), preparing = preparing.result(), next(started, None)
                windows = by_example(run_batches(self._pool, batches, self._device))
                vectors[shard] = functional.normalize(torch.from_numpy(np.add.reduceat(windows, bounds[:-1])))
        return vectors

    def _shards(self, texts: pa.Array) -> list[slice]:
        """Cut the texts into runs that are about as large as the shards of `tag`."""
        sizes = np.maximum(pc.binary_length(texts).to_numpy(), SHARD_CHARACTERS // SHARD_ROWS)
        limit = SHARD_CHARACTERS * (GPU_SHARD_SCALE if self._device.type == "cuda" else 1)
        _, starts = np.unique((sizes.cumsum() - sizes) // limit, return_index=True)
        return [slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(texts)])]

    def _prepare(self, texts: pa.Array) -> tuple[Batches, np.ndarray]:
        """Return the batches of the texts' windows, and the index of each text's first window."""
        rows = pa.table({"id": pa.nulls(len(texts)), "text": texts})
        encoded = encode_texts(rows, self._tokens, self._long_text)
        batches = sorted_batches(encoded.examples, self._budget)
        return pack_batches(encoded.examples, batches, self._device), encoded.item_bounds

    def _pool(self, batch: Batch) -> Tensor:
        if self._has_word_vectors:
            return self._pooling(self._encoder.embed_tokens(batch.tensors["input_ids"]), batch.tokens)
        return self._pooling(encode_tokens(self._encoder, batch), batch.tokens)
