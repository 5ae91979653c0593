"""Lets a larger, frozen encoder tell a student which rows are neighbours."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from propray.models.embedder import Embedder
from propray.models.runtime import Runtime
from propray.nn.encoders import hub_commit
from propray.training.job import MAX_ANCHORS
from propray.training.mixer import Draw
from propray.training.transforms.base import TrainingContext


class GraphEncoder:
    """Embeds the examples of a training. The workers share the work."""

    def __init__(self, name: str, context: TrainingContext) -> None:
        self._context, runtime = context, Runtime("auto", str(context.group.device))
        max_tokens = context.task.settings["max_tokens"]
        self._embedder = Embedder(name, hub_commit(name, None), runtime, max_tokens=max_tokens)
        self.anchors = [
            Draw(source, row)
            for source, examples in enumerate(context.batches.sources)
            for row in np.linspace(0, len(examples) - 1, min(len(examples), MAX_ANCHORS), dtype=int).tolist()
        ]
        """The rows that are in every block's graph. One block alone has too few of a small class."""
        self._of_anchors = self._embedded(self.anchors)

    def embed(self, draws: Sequence[Draw]) -> Tensor:
        """Return a vector for each draw. Only those of the anchors are kept for the next call."""
        vectors = self._of_anchors | self._embedded([draw for draw in draws if draw not in self._of_anchors])
        return torch.from_numpy(np.stack([vectors[draw] for draw in draws]))

    def _embedded(self, draws: list[Draw]) -> dict[Draw, np.ndarray]:
        context, texts = self._context, []
        if own := context.group.share(draws):
            ids = context.batches.read(own)["input_ids"]
            rows = [row.tolist() for row in np.split(ids.values, ids.bounds[1:-1])]
            # An example is a window of the student's tokens, and the other encoder has its own.
            texts = context.task.tokenizer.decode(rows, skip_special_tokens=True)
        vectors = self._embedder.embed(pa.array(texts, pa.string()))
        parts = context.group.gather((own, vectors))
        return {draw: vector for part in parts for draw, vector in zip(*part, strict=True)}
