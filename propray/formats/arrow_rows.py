"""Turns a block of an input's columns into a table of records, without a Python object for each row.

The rules that say where a column goes are those of the row-by-row reader, which is shown one row with a value
of each column. In a typed column, all values then go the same way. A block that is in any doubt is left to
that reader.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propray.formats.files.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.formats.nested import dotted_columns
from propray.formats.parsing import parsed, partition_columns
from propray.formats.rows import MAX_ROW_BYTES, Row, find_column
from propray.recipe.data import Source
from propray.records import FIELDS, SCHEMA, Record, decoded_rows, holds_json, json_field

_VARIABLE_WIDTH = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_PLAIN_TYPES = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


class _InDoubtError(Exception):
    """The block has a bad row, or a column whose values may go different ways."""


def as_records(
    block: pa.Table, lines: np.ndarray, part: Part, source: Source, input_columns: InputColumns
) -> pa.Table | None:
    """Return the table of records for a block whose rows have these line numbers, or None if in doubt."""
    for name, value in partition_columns(part).items():
        if (own := find_column(dict.fromkeys(block.column_names), name)) is None:
            block = block.append_column(name, pa.repeat(value, len(block)))
        elif part.format == "jsonl" and block[own].null_count:
            # A row that lacks the key gets its folder's value, and Arrow does not tell that from a null.
            return None
    try:
        block = _with_nested_columns(block, dotted_columns(source))
        return _as_records(_with_plain_types(block), lines, part, source, input_columns)
    except (_InDoubtError, pa.ArrowException):
        return None


def row_sizes(table: pa.Table) -> np.ndarray:
    """Return the bytes of each row. Those of a nested column are spread evenly over the rows."""
    sizes = np.zeros(len(table), np.int64)
    for column in table.columns:
        if column.type in _VARIABLE_WIDTH:
            sizes += pc.binary_length(column).fill_null(0).to_numpy()
        else:
            sizes += column.nbytes // max(1, len(table))
    return sizes


def _as_records(
    block: pa.Table, lines: np.ndarray, part: Part, source: Source, input_columns: InputColumns
) -> pa.Table:
    names = dict.fromkeys(block.column_names)
    text_name, id_name = find_column(names, source.text_column), find_column(names, source.id_column)
    has_twins = len({name.strip().lower() for name in names}) < block.num_columns
    if text_name is None or has_twins or input_columns.reads_spans or text_name == id_name:
        raise _InDoubtError
    texts = _strings(block, text_name, allows_numbers=False)
    texts.validate(full=True)
    # As JSON, which the limit is on, a row is somewhat larger.
    is_large = block.nbytes > MAX_ROW_BYTES // 2 and row_sizes(block).max() > MAX_ROW_BYTES // 2
    lacks_named_id = id_name and source.id_column != "id" and block[id_name].null_count
    if texts.null_count or is_large or lacks_named_id:
        raise _InDoubtError

    example = {name: _first_value(block, name) if _has_rule(name, input_columns) else None for name in names}
    record = _record_of({**example, text_name: ""}, part, source, input_columns)
    passed = {name: name for name in record.columns if name in names and name not in FIELDS}
    unplaced = {name: None for name in names if name not in (*passed, text_name, id_name)}
    origins = {name: passed.get(name) or _renamed_from(name, unplaced) for name in record.columns}

    def field(name: str) -> str | None:
        """Return the column whose values become this field of the records."""
        column = find_column(unplaced, name)
        return (
            column
            if column and example[column] is not None and _holds(record, name, example[column])
            else None
        )

    ids = _strings(block, id_name) if id_name else None
    if ids is None or ids.null_count or pc.any(pc.equal(ids, "")).as_py():
        ids = _or_else(
            ids, pc.binary_join_element_wise(part.name, pc.cast(pa.array(lines), pa.string()), ":")
        )
    arrays = {"id": ids, "doc_id": ids, "text": texts, "offset": pa.array(np.zeros(len(block), np.int64))}
    if column := field("doc_id"):
        arrays["doc_id"] = _or_else(_strings(block, column), ids)
    if column := field("offset"):
        if not pa.types.is_integer(block[column].type) or pc.min(block[column]).as_py() < 0:
            raise _InDoubtError
        arrays["offset"] = block[column].cast(pa.int64()).fill_null(0)
    if column := field("lang"):
        arrays["lang"] = _strings(block, column)
    if (
        default := source.lang
        and _record_of({text_name: "", source.id_column: "0"}, part, source, input_columns).lang
    ):
        arrays["lang"] = _or_else(arrays.get("lang"), pa.repeat(default, len(block)))
    for name in ("label", "labels", "probs"):
        if name not in input_columns.writes and (column := field(name)):
            arrays[name] = _labels(block[column], SCHEMA.field(name).type)

    others = [
        json_field(name) if holds_json(block.field(origin)) else pa.field(name, block[origin].type)
        for name, origin in origins.items()
    ]
    fields = [arrays[one.name] if one.name in arrays else pa.nulls(len(block), one.type) for one in SCHEMA]
    schema = pa.schema([*SCHEMA, *others], metadata=SCHEMA.metadata)
    return pa.Table.from_arrays([*fields, *map(block.column, origins.values())], schema=schema)


def _with_nested_columns(block: pa.Table, dotted: list[str]) -> pa.Table:
    """Add a column for each path into a struct. A path through a list or a cell of JSON is left in doubt."""
    for path in dotted:
        if path not in block.column_names:
            name, *steps = path.split(".")
            if name not in block.column_names or not pa.types.is_struct(block[name].type):
                raise _InDoubtError
            block = block.append_column(path, pc.struct_field(block[name], steps))
    return block


def _with_plain_types(block: pa.Table) -> pa.Table:
    for index, field in enumerate(block.schema):
        plain = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if (plain := _PLAIN_TYPES.get(plain, plain)) != field.type:
            values = block.column(index)
            if pa.types.is_dictionary(field.type):
                values = pa.chunked_array(
                    [chunk.dictionary_decode() for chunk in values.chunks], field.type.value_type
                )
            block = block.set_column(index, field.with_type(plain), values.cast(plain))
    return block


def _has_rule(name: str, input_columns: InputColumns) -> bool:
    """Return whether a column's value, and not only its name, may decide where it goes."""
    return name.strip().lower() in FIELDS or input_columns.overwrites(name)


def _first_value(block: pa.Table, name: str) -> Any:
    index = pc.index(block[name].is_valid(), True).as_py() if len(block) else -1
    return None if index < 0 else decoded_rows(block.select([name]).slice(index, 1), "lossy")[0][name]


def _record_of(values: dict[str, Any], part: Part, source: Source, input_columns: InputColumns) -> Record:
    ((_, record),) = parsed(part, source, labelled=False, rows=[Row(part.path, 1, values)])
    if isinstance(record := input_columns(record), str):
        raise _InDoubtError
    return record


def _renamed_from(name: str, columns: dict[str, None]) -> str:
    """Return the column that the reader has renamed to `name`."""
    while name.startswith("input_"):
        if column := find_column(columns, name := name.removeprefix("input_")):
            return column
    raise _InDoubtError


def _holds(record: Record, field: str, value: Any) -> bool:
    """Return whether the reader took the value for this field, and did not pass it on as a column."""
    if field == "doc_id":
        return not isinstance(value, list | dict)
    if field == "offset":
        if str(record.offset) != str(value):
            # Another value of the column may be an offset.
            raise _InDoubtError
        return True
    return getattr(record, field) is not None and (field != "lang" or isinstance(value, str))


def _strings(block: pa.Table, name: str, allows_numbers: bool = True) -> pa.ChunkedArray:
    kind = block[name].type
    is_number = allows_numbers and (pa.types.is_integer(kind) or pa.types.is_null(kind))
    if holds_json(block.field(name)) or not (is_number or kind in (pa.string(), pa.large_string())):
        raise _InDoubtError
    return block[name].cast(pa.string())


def _labels(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Return a column of labels, or of lists of labels, in the type of its field."""
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    values = pc.list_flatten(column) if is_list else column
    if values.type not in (pa.string(), pa.large_string()) or (is_list and values.null_count):
        raise _InDoubtError
    return column.cast(kind)


def _or_else(values: pa.ChunkedArray | None, defaults: Any) -> Any:
    """Return the strings, with the default in place of each that is null or empty."""
    if values is None:
        return defaults
    return pc.if_else(pc.equal(values, "").fill_null(True), defaults, values)
