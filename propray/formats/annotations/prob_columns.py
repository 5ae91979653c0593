"""Stores probabilities as a struct, or as a column for each label, since many tools lack Arrow's map type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from propray.arrays import flatten_lists
from propray.formats.files.column_types import holds_type
from propray.record_columns import probs_from_arrow, probs_to_struct, with_columns
from propray.records import PROBS, SPANS, Record, json_field, to_array

_PREFIX = "probs."


class Prediction(NamedTuple):
    """What one column of a model's output holds."""

    kind: str
    """The column's name when a single model writes it, such as `probs`, `label`, `spans` or `score`."""
    labels: Sequence[str]
    spans_have_probs: bool = False


Predictions = Mapping[str, Prediction]
"""The columns that a model writes, by name."""


def without_maps(table: pa.Table, predictions: Predictions, *, as_columns: bool = False) -> pa.Table:
    """Return the table with predicted probabilities as a struct, or `as_columns` one `probs.LABEL` each.

    The probabilities of labelled spans become a struct, and those that no model predicted become JSON. With
    `as_columns`, so does any other column that holds a map.
    """
    columns: dict[str, tuple[pa.Field, Any]] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        prediction = predictions.get(field.name)
        if prediction and prediction.kind == "probs":
            probs = _as_struct(column, prediction.labels)
            by_label = zip(prediction.labels, probs.flatten(), strict=True) if as_columns else ()
            added = {f"{field.name}.{label}": values for label, values in by_label} or {field.name: probs}
        elif field.type == SPANS:
            labels = prediction.labels if prediction and prediction.spans_have_probs else ()
            added = {field.name: _plain_spans(column, labels)}
        elif holds_type(field.type, pa.types.is_map if as_columns else PROBS.equals):
            texts = pa.nulls(len(column), pa.string())
            if column.null_count < len(column):
                texts = to_array(column.to_pylist(maps_as_pydicts="lossy"), json_field(field.name))
            columns[field.name] = json_field(field.name), texts
            continue
        else:
            columns[field.name] = field, column
            continue
        columns |= {name: (pa.field(name, values.type), values) for name, values in added.items()}
    fields, arrays = zip(*columns.values(), strict=True)
    return pa.Table.from_arrays(list(arrays), schema=pa.schema(fields, table.schema.metadata))


def labels_in(records: pa.Table) -> Predictions:
    """Return the labels that the maps in a table of records have, as if a model had predicted them."""
    maps = {
        "probs": records["probs"].combine_chunks(),
        "spans": flatten_lists(records["spans"])[0].field("probs"),
    }
    return {
        name: Prediction(name, probs.keys.unique().to_pylist(), True)
        for name, probs in maps.items()
        if len(probs.keys)
    }


def gathered_columns(table: pa.Table, predictions: Predictions) -> pa.Table:
    """Return the table with the columns `probs.LABEL` of each prediction as one struct."""
    for name, prediction in predictions.items():
        names = [f"{name}.{label}" for label in prediction.labels]
        if prediction.kind == "probs" and names[0] in table.column_names:
            fields = [table[one].combine_chunks() for one in names]
            probs = pa.StructArray.from_arrays(fields, prediction.labels, mask=fields[0].is_null())
            table = with_columns(table.drop_columns(names), {name: probs})
    return table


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


def _as_struct(column: pa.Array | pa.ChunkedArray, labels: Sequence[str]) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_struct(column.type):
        return column
    return probs_to_struct(probs_from_arrow(column, labels), labels, np.asarray(column.is_null()))


def _plain_spans(column: pa.ChunkedArray, labels: Sequence[str]) -> pa.Array:
    spans, bounds = flatten_lists(column)
    fields = {field.name: spans.field(field.name) for field in spans.type if field.name != "probs"}
    if labels:
        fields["probs"] = _as_struct(spans.field("probs"), labels)
    plain = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(bounds.astype(np.int32), plain, mask=column.is_null().combine_chunks())
