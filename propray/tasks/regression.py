"""The task of giving each text a numeric score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from propray.nn.pooling import Pooling
from propray.nn.pooling_files import load_pooling
from propray.nn.regressor import Regressor
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
from propray.records import Record
from propray.tasks.base import IndexedExamples, sample
from propray.tasks.batching import run_examples
from propray.tasks.classification.base import EncodedItems, ItemScores, ItemTask
from propray.tasks.classification.long_texts import choose_long_text, encode_texts, join_windows
from propray.tasks.soft_label_format import SoftLabelFormat

_MAX_EXAMPLES_FOR_RIDGE = 2000
_PENALTY_FACTOR = 4
"""Fine-tuning goes on fitting the gold, and through a head with large weights it distorts the encoder."""


class Regression(ItemTask):
    """Gold, silver and predictions all hold the score in one column, so hard and soft labels are the same.

    `ItemScores.probabilities` holds the scores.
    """

    gold_columns: Sequence[pa.Field] = (pa.field(SCORE, pa.float64()),)
    soft_label_format = SoftLabelFormat("targets", [SCORE], 1, has_none=False)

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        return {
            "labels": [],
            "metric": "spearman" if recipe.metric == "auto" else recipe.metric,
            "head": recipe.model.head,
            "unit": recipe.data.unit,
            "max_tokens": recipe.model.max_tokens,
            "long_text": choose_long_text(recipe, gold, {"labels": []}),
            "operating_point": {},
            **({"penalty_factor": _PENALTY_FACTOR} if recipe.format > 1 else {}),
        }

    def pooling_for(self, name: str, revision: str | None) -> Pooling | None:
        return load_pooling(name, revision)

    def network(self, encoder: Any, dropout: float, pooling: Pooling | None = None) -> Regressor:
        return Regressor(encoder, pooling)

    @torch.no_grad()
    def initialize_head(self, network: Any, gold: IndexedExamples, device: torch.device) -> None:
        network.eval()
        examples = sample(gold, _MAX_EXAMPLES_FOR_RIDGE)
        pooled, order = run_examples(network.pool, examples, device)
        targets = torch.from_numpy(examples["targets"].values[order]).double()
        network.start_at_ridge(pooled, targets, self.settings.get("penalty_factor", 1))

    def confident(self, rows: pa.Table, confidence: float) -> pa.Table:
        """Return all the silver that has a score, since a score comes with no confidence."""
        return rows.filter(rows[SCORE].is_valid())

    def decode(self, scores: ItemScores, *, silver: bool = False) -> dict[str, pa.Array]:
        return {SCORE: pa.array(scores.probabilities[:, 0].numpy(), pa.float64())}

    def _inputs(self, rows: pa.Table) -> EncodedItems:
        return encode_texts(rows, self._tokens, self.settings["long_text"])

    def _targets(self, rows: pa.Table, soft: bool) -> np.ndarray:
        return rows[SCORE].to_numpy().astype(np.float32)[:, None]

    def _item_probabilities(self, examples: np.ndarray, bounds: np.ndarray, silver: bool) -> np.ndarray:
        return join_windows(examples, bounds, self.settings, silver)
