"""Runs a model that reads nothing but the text straight on Arrow's strings, with no records between."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from propray.models.base import Predictor, Work
from propray.records import FIELDS, Record, Records

_ROWS_AT_ONCE = 16_384


def predicted_tables(predictor: Predictor, texts: pa.ChunkedArray) -> Iterator[pa.Table]:
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        rows = pa.table({"text": texts[start : start + _ROWS_AT_ONCE]})
        yield predictor.finish(predictor.compute(predictor.prepare(rows), Work()), Work())


def predicted_records(
    predictor: Predictor, texts: Sequence[str], column: pa.ChunkedArray, names: Iterable[str]
) -> Records:
    """Return a record with the named predictions for each of the `texts`, which the `column` holds too."""
    records = Records()
    for table in predicted_tables(predictor, column):
        values = {name: _as_list(table[name].combine_chunks()) for name in names}
        fields = [values.get(name, [None] * len(table)) for name in ("label", "labels", "probs")]
        (other,) = values.keys() - FIELDS
        for row, label, labels, probs, value in zip(count(len(records)), *fields, values[other]):
            name = str(row)
            records.append(
                Record(name, texts[row], name, 0, None, label, labels, probs, None, {other: value})
            )
    return records


def _as_list(column: pa.Array) -> list[Any]:
    if pa.types.is_struct(column.type):
        labels = column.type.names
        return [dict(zip(labels, row, strict=False)) for row in np.stack(column.flatten(), 1).tolist()]
    return column.to_pylist()
