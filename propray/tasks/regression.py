"""The task of giving each text a numeric score."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from propray.arrays import Ragged
from propray.nn.batch import Batch
from propray.nn.pooling import Pooling
from propray.nn.pooling_files import load_pooling
from propray.nn.regressor import Regressor
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
from propray.records import Record
from propray.tasks.base import IndexedExamples, Targets
from propray.tasks.batching import (
    Outputs,
    by_example,
    default_budget,
    pack_batches,
    run_batches,
    sorted_batches,
)
from propray.tasks.classification.base import EncodedItems, ItemScores
from propray.tasks.classification.long_texts import choose_long_text, encode_texts, join_windows
from propray.tasks.soft_label_format import SoftLabelFormat
from propray.tasks.tokenizing import Tokens

_MAX_EXAMPLES_FOR_RIDGE = 2000
_PENALTY_FACTOR = 4
"""Fine-tuning goes on fitting the gold, and through a head with large weights it distorts the encoder."""


class Regression:
    """Gold, silver and predictions all hold the score in one column, so hard and soft labels are the same.

    See `tasks.base.Task` for what each method promises. `ItemScores.probabilities` holds the scores.
    """

    silver_columns: Sequence[pa.Field] = ()
    gold_targets: ClassVar[Targets] = "hard"
    gold_columns: Sequence[pa.Field] = (pa.field(SCORE, pa.float64()),)
    soft_label_format = SoftLabelFormat("targets", [SCORE], 1, has_none=False)

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        self.tokenizer = tokenizer
        self.settings = settings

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
        chosen = np.random.default_rng(0).choice(len(gold), min(len(gold), _MAX_EXAMPLES_FOR_RIDGE), False)
        examples = gold.take(chosen.tolist())
        batches = pack_batches(examples, sorted_batches(examples, default_budget(device)), device)
        pooled, order = run_batches(network.pool, batches, device)
        targets = torch.from_numpy(examples["targets"].values[order]).double()
        network.start_at_ridge(pooled, targets, self.settings.get("penalty_factor", 1))

    def encode(self, rows: pa.Table, *, targets: Targets = "none") -> EncodedItems:
        encoded = encode_texts(rows, self._tokens, self.settings["long_text"])
        if targets != "none":
            column = rows[SCORE].to_numpy().astype(np.float32).repeat(np.diff(encoded.item_bounds))
            encoded.examples["targets"] = Ragged.from_table(column[:, None])
        return encoded

    def soft_labels(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        pooled = network.pool(batch)
        return network.logits(pooled), pooled

    def confident(self, rows: pa.Table, confidence: float) -> pa.Table:
        """Return all the silver that has a score, since a score comes with no confidence."""
        return rows.filter(rows[SCORE].is_valid())

    def scores(
        self, network: Any, encoded: EncodedItems, outputs: Outputs, *, silver: bool = False
    ) -> ItemScores:
        windows = by_example(outputs).reshape(-1, 1).astype(float)
        texts = join_windows(windows, encoded.item_bounds, self.settings, silver)
        return self.scores_from(encoded.rows, torch.from_numpy(texts))

    def scores_from(self, rows: pa.Table, probabilities: Tensor) -> ItemScores:
        return ItemScores(rows, probabilities, np.arange(len(rows) + 1))

    def download(self, scores: ItemScores, *, silver: bool = False) -> None:
        """Do nothing, since the scores are on the host already."""

    def decode(self, scores: ItemScores, *, silver: bool = False) -> dict[str, pa.Array]:
        return {SCORE: pa.array(scores.probabilities[:, 0].numpy(), pa.float64())}

    @staticmethod
    def tunes_decoding(settings: dict[str, Any]) -> bool:
        return False

    def tuned_on(self, scores: ItemScores) -> Self:
        return self

    def calibrate(
        self, network: Any, sources: Sequence[IndexedExamples], dev: Any, device: torch.device
    ) -> None:
        """Do nothing, since only a text classifier has a `confidence`."""

    def settings_without_dev(self) -> dict[str, Any]:
        return self.settings

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.tokenizer, self.settings["max_tokens"])
