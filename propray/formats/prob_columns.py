"""Writes probabilities as one plain column for each label, for tools that lack Arrow's map type."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from propray.arrays import flatten_lists
from propray.record_columns import probs_from_arrow
from propray.records import SPANS, Record, json_field

_PREFIX = "probs."


class Prediction(NamedTuple):
    """What one column of a model's output holds."""

    kind: str
    """The column's name when a single model writes it, such as `probs`, `label`, `spans` or `score`."""
    labels: Sequence[str]
    spans_have_probs: bool = False


Predictions = Mapping[str, Prediction]
"""The columns that a model writes, by name."""


def without_maps(table: pa.Table, predictions: Predictions) -> pa.Table:
    """Return the table with a column `probs.LABEL` for each label, and no map type at any depth.

    The probabilities of labelled spans become a struct, and any other column that holds a map becomes JSON.
    """
    columns: dict[str, tuple[pa.Field, Any]] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        prediction = predictions.get(field.name)
        if prediction and prediction.kind == "probs":
            by_label = _by_label(column, prediction.labels)
            added = {f"{field.name}.{label}": values for label, values in by_label.items()}
        elif field.type == SPANS:
            labels = prediction.labels if prediction and prediction.spans_have_probs else ()
            added = {field.name: _plain_spans(column, labels)}
        elif _holds_map(field.type):
            values = column.to_pylist(maps_as_pydicts="lossy")
            texts = [None if value is None else json.dumps(value, default=str) for value in values]
            columns[field.name] = json_field(field.name), pa.array(texts, pa.string())
            continue
        else:
            columns[field.name] = field, column
            continue
        columns |= {name: (pa.field(name, values.type), values) for name, values in added.items()}
    fields, arrays = zip(*columns.values(), strict=True)
    return pa.Table.from_arrays(list(arrays), schema=pa.schema(fields, table.schema.metadata))


def spread(record: Record, predictions: Predictions) -> Record:
    """Return the record with its predicted probabilities among its columns, one for each label."""
    columns = dict(record.columns)
    for name, prediction in predictions.items():
        if prediction.kind == "probs":
            probs = record.probs if name == "probs" else columns.pop(name)
            columns |= {f"{name}.{label}": probs and probs.get(label, 0.0) for label in prediction.labels}
    return replace(record, columns=columns, probs=None if "probs" in predictions else record.probs)


def gathered(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return an input row with its columns `probs.LABEL` as one column `probs`, if it has no other."""
    names = [name for name in values if name.startswith(_PREFIX)]
    if not names or values.get("probs") is not None:
        return values
    try:
        probs = {name[len(_PREFIX) :]: float(values[name]) for name in names if values[name] is not None}
    except (TypeError, ValueError):
        return values
    return {name: values[name] for name in values if not name.startswith(_PREFIX)} | {"probs": probs or None}


def _by_label(column: pa.Array | pa.ChunkedArray, labels: Sequence[str]) -> dict[str, pa.Array]:
    table, is_null = probs_from_arrow(column, labels), np.asarray(column.is_null())
    return {label: pa.array(table[:, index], mask=is_null) for index, label in enumerate(labels)}


def _plain_spans(column: pa.ChunkedArray, labels: Sequence[str]) -> pa.Array:
    spans, bounds = flatten_lists(column)
    fields = {field.name: spans.field(field.name) for field in spans.type if field.name != "probs"}
    if labels:
        probs = spans.field("probs")
        by_label = _by_label(probs, labels)
        fields["probs"] = pa.StructArray.from_arrays(list(by_label.values()), labels, mask=probs.is_null())
    plain = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(bounds.astype(np.int32), plain, mask=column.is_null().combine_chunks())


def _holds_map(data_type: pa.DataType) -> bool:
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return pa.types.is_map(data_type) or any(map(_holds_map, children))
