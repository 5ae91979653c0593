"""Averages a student's predictions into the silver that it learned from, as co-training does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from propray.models.base import ModelInfo
from propray.record_columns import in_languages, probs_from_arrow, with_columns
from propray.records import CONFIDENCE


@dataclass(frozen=True)
class Blend:
    """A weighted average of new predictions with the `probs` that the rows already have."""

    weight: float
    languages: Sequence[str]
    """The languages to blend, or all if it is empty. Rows of other languages stay as they are."""

    def selected(self, rows: pa.Table) -> pa.Table:
        return rows.filter(in_languages(rows, self.languages))

    def merge(self, rows: pa.Table, predicted: pa.Table, model: ModelInfo) -> pa.Table:
        """Return all `rows`, blended with `predicted`, which has a row for each that is `selected`."""
        from propray.tasks.classification.decisions import text_label_columns

        rows = rows.select([name for name in rows.column_names if name != CONFIDENCE])
        is_selected = in_languages(rows, self.languages)
        selected = rows.filter(is_selected)
        old, new = (
            probs_from_arrow(table["probs"], model.settings["labels"]).astype(float)
            for table in (selected, predicted)
        )
        columns = text_label_columns((1 - self.weight) * old + self.weight * new, model.settings)
        # Only a model can give a confidence, and training reads none.
        del columns[CONFIDENCE]
        both = pa.concat_tables([rows.filter(~is_selected), with_columns(selected, columns)])
        return both.take(np.argsort(np.argsort(is_selected, kind="stable")))
