"""Finds the Arrow type that holds a column's values unchanged, or else has the column stored as JSON.

Arrow alone would give each object every key that any object has, which changes the values and makes their
size quadratic.
"""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from propray.errors import DataError
from propray.records import holds_json, json_field

LARGEST_EXACT_FLOAT = 2**53
MAX_COLUMNS = 2000
_MAX_DEPTH = 20
"""Readers of Arrow and Parquet refuse types that are nested much deeper."""


def infer_field(name: str, values: Sequence[Any]) -> pa.Field:
    """Return the field of a column with these values."""
    try:
        return pa.field(name, _common_type(values))
    except (pa.ArrowException, OverflowError, TypeError):
        return json_field(name)


def widened(left: pa.Field, right: pa.Field) -> pa.Field | None:
    """Return a field that holds the values of both, or None if there is none."""
    if holds_json(left) == holds_json(right) and _have_same_keys(left.type, right.type):
        try:
            schemas = [pa.schema([left]), pa.schema([right])]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except (pa.ArrowException, TypeError):
            pass
    return json_field(left.name) if _fits_json(left.type) and _fits_json(right.type) else None


def for_parquet(field: pa.Field) -> pa.Field:
    """Return the field, or a JSON field if it holds a struct without fields, which Parquet lacks."""
    return json_field(field.name) if holds_type(field.type, pa.struct([]).equals) else field


def holds_type(data_type: pa.DataType, is_wanted: Callable[[pa.DataType], bool]) -> bool:
    """Return whether the type, or one at any depth in it, is wanted."""
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return is_wanted(data_type) or any(holds_type(child, is_wanted) for child in children)


def too_many_columns(file: str) -> DataError:
    return DataError(
        f"{file}: the rows have more than {MAX_COLUMNS:,} different keys, and each would be a column. "
        "Move the keys that vary into one object."
    )


def _common_type(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    """Return the type that holds all the values as they are. Raise `TypeError` if there is none."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if depth > _MAX_DEPTH:
        raise TypeError
    if kinds == {dict}:
        keys = values[0].keys()
        if any(value.keys() != keys for value in values):
            raise TypeError
        return pa.struct([(key, _common_type([value[key] for value in values], depth + 1)) for key in keys])
    if kinds and kinds <= {list, tuple}:
        return pa.list_(_common_type([item for value in values for item in value], depth + 1))
    if kinds == {int, float}:
        if any(type(value) is int and abs(value) > LARGEST_EXACT_FLOAT for value in values):
            raise TypeError
    elif len(kinds) > 1:
        raise TypeError
    return pa.array(values).type


def _have_same_keys(left: pa.DataType, right: pa.DataType) -> bool:
    if pa.types.is_struct(left) and pa.types.is_struct(right):
        return set(left.names) == set(right.names) and all(
            _have_same_keys(field.type, right.field(field.name).type) for field in left
        )
    are_lists = pa.types.is_list(left) and pa.types.is_list(right)
    return not are_lists or _have_same_keys(left.value_type, right.value_type)


def _fits_json(data_type: pa.DataType) -> bool:
    if pa.types.is_struct(data_type) or pa.types.is_list(data_type):
        return all(_fits_json(data_type.field(index).type) for index in range(data_type.num_fields))
    kinds = (pa.types.is_null, pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating)
    return data_type in (pa.string(), pa.large_string()) or any(is_kind(data_type) for is_kind in kinds)
