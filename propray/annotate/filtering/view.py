"""Describes which of the tagged rows an output holds, and in which form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from propray.annotate.filtering.condition import (
    Condition,
    Quantity,
    find_quantity,
    parse_condition,
    quantities_of,
)
from propray.annotate.filtering.top_share import Threshold, thresholds
from propray.backends.base import SHARDS_FOR_ONE_PROCESS, Backend, map_unless_small
from propray.errors import ConfigError, suggest
from propray.formats.annotations.prob_columns import Predictions
from propray.inference.shards import StoredShard
from propray.store.files import digest

_PROBS_FORMS = ("struct", "columns")
_SAMPLED_SHARDS = 50
_MAX_SAMPLED_ROWS = 20_000
_MAX_SHOWN_BY_DEFAULT = 8
_TOP_SHARES = (1, 0.9, 0.75, 0.5, 0.25, 0.1, 0.05, 0.01, 0)


@dataclass(frozen=True)
class View:
    """The options `--keep`, `--keep-top`, `--by` and `--probs`, checked against a model's predictions."""

    predictions: Predictions
    conditions: tuple[Condition, ...] = ()
    top_share: float | None = None
    by: Quantity | None = None
    probs_as_columns: bool = False
    keep: tuple[str, ...] = ()
    """The conditions as they were written."""

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        keep: str | Sequence[str] | None,
        top_share: float | None,
        by: str | None,
        probs: str,
    ) -> "View":
        if probs not in _PROBS_FORMS:
            raise ConfigError(f"--probs is {probs}. {suggest(probs, _PROBS_FORMS)}")
        if top_share is not None and not 0 < top_share <= 1:
            raise ConfigError(f"--keep-top is {top_share}. Give a share above 0 and up to 1, such as 0.1.")
        names = list(quantities_of(predictions))
        if top_share is not None and by is None:
            if len(names) > 1:
                raise ConfigError(
                    f"--keep-top needs to know what to rank by. Add it, as in --by '{names[0]}'."
                )
            by = names[0]
        texts = [keep] if isinstance(keep, str) else keep or ()
        conditions = tuple(parse_condition(text, predictions) for text in texts)
        quantity = None if by is None else find_quantity(by, predictions, "--by")
        return cls(predictions, conditions, top_share, quantity, probs == "columns", tuple(texts))

    @property
    def drops_rows(self) -> bool:
        return bool(self.conditions or self.top_share)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments with which `of` gives this view again."""
        by, probs = self.by and self.by.name, _PROBS_FORMS[self.probs_as_columns]
        return {"keep": list(self.keep), "top_share": self.top_share, "by": by, "probs": probs}

    @property
    def key(self) -> str:
        """A digest of which rows are kept, and in which form."""
        alternatives = [condition.alternatives for condition in self.conditions]
        return digest(alternatives, self.top_share and (self.top_share, self.by), self.probs_as_columns)

    @property
    def columns(self) -> set[str]:
        """The columns that the options name."""
        return {quantity.column for quantity in self._quantities}

    def thresholds(self, shards: Sequence[StoredShard], backend: Backend) -> Sequence[Threshold | None]:
        """Return the threshold with which each shard does its part in keeping the top share."""
        if not self.top_share:
            return [None] * len(shards)
        is_small = len(shards) <= SHARDS_FOR_ONE_PROCESS
        return thresholds(map_unless_small(backend, self._candidate_scores, shards, is_small), self.top_share)

    def passes(self, table: pa.Table, threshold: Threshold | None = None) -> np.ndarray:
        """Return whether each row meets the conditions, and then the shard's threshold if it has one."""
        is_kept = np.ones(len(table), bool)
        for condition in self.conditions:
            is_kept &= condition.passes(table)
        if threshold and self.by:
            is_kept &= threshold.passes(np.where(is_kept, self.by.of(table), np.nan))
        return is_kept

    def distribution(self, shards: Sequence[StoredShard]) -> dict[str, Any] | None:
        """Return the cuts that would keep several top shares, from some evenly spaced shards.

        It covers the quantities that were named, or else a model's scores and probabilities if they are few.
        """
        shown = [quantity for quantity in self._quantities if quantity.kind != "label"]
        if not shown:
            known = quantities_of(self.predictions).values()
            shown = [quantity for quantity in known if quantity.kind not in ("spans", "labels")]
            if not 0 < len(shown) <= _MAX_SHOWN_BY_DEFAULT:
                return None
        picks = np.linspace(0, len(shards) - 1, min(len(shards), _SAMPLED_SHARDS)).round().astype(int)
        tables = (shards[pick].read({quantity.column for quantity in shown}) for pick in picks)
        samples = (
            [quantity.of(table)[:: 1 + len(table) // _MAX_SAMPLED_ROWS] for quantity in shown]
            for table in tables
        )
        values = np.concatenate(list(map(np.array, samples)), axis=1)
        cuts = {
            quantity.name: np.nanquantile(row, 1 - np.array(_TOP_SHARES), method="higher").tolist()
            for quantity, row in zip(shown, values, strict=True)
            if not np.isnan(row).all()
        }
        return {"rows": values.shape[1], "top_shares": list(_TOP_SHARES), "cuts": cuts}

    @property
    def _quantities(self) -> list[Quantity]:
        named = [quantity for condition in self.conditions for quantity in condition.quantities]
        return list(dict.fromkeys([self.by, *named] if self.by else named))

    def _candidate_scores(self, shard: StoredShard) -> np.ndarray:
        """Return the scores of the rows that meet the conditions. One without a score counts, and is last."""
        assert self.by
        table = shard.read(self.columns)
        return np.nan_to_num(self.by.of(table)[self.passes(table)], nan=-np.inf)
