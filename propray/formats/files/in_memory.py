"""Reads the tables that a program holds, and adds columns to them.

A table is a pandas or Polars frame, an Arrow table, a `datasets.Dataset`, a list of dicts or a dict of
columns. None of those libraries is imported here, since whoever has such a table has imported its own.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from propray.errors import DataError
from propray.formats.files.column_types import for_parquet, infer_field
from propray.paths import AnyPath
from propray.records import to_array
from propray.store.files import atomic_write

_ROWS_PER_GROUP = 10_000
_TABLE_TYPES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame",),
    "datasets": ("Dataset",),
    "pyarrow": ("Table", "RecordBatch"),
}
_ADVICE = {
    ("datasets", "DatasetDict"): 'Give one of its splits, such as data["train"].',
    ("polars", "LazyFrame"): "Call its collect().",
}


def is_table(value: Any) -> bool:
    """Return whether the value is a table. A dict is not taken for one, as it may hold reading options."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(row, Mapping) for row in value)
    return _library_of(value) is not None


def rows_of(table: Any) -> Iterator[Mapping[str, Any]]:
    """Yield each row of a table, with plain Python values."""
    arrow = _as_arrow(table)
    if arrow is None:
        return _irregular_rows(table)
    batches = arrow.to_batches(_ROWS_PER_GROUP)
    return (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))


def only_columns(table: Any, names: Collection[str]) -> Any:
    """Return a table of just those columns whose names are among `names` once they are in lower case."""
    kept = [name for name in column_names(table) if str(name).strip().lower() in names]
    match _library_of(table):
        case "pandas":
            return table.loc[:, table.columns.isin(kept)]
        case "polars" | "pyarrow":
            return table.select(kept)
        case "datasets":
            return table.select_columns(kept)
    if isinstance(table, Mapping):
        return {name: table[name] for name in kept}
    return [{name: row[name] for name in kept if name in row} for row in table]


def text_array(texts: Any, column: str) -> pa.ChunkedArray | None:
    """Return a list of strings, or a table's column of them, in Arrow. Anything less plain gives None."""
    if isinstance(texts, list | tuple):
        with suppress(UnicodeEncodeError):
            return pa.chunked_array([texts], pa.large_string()) if set(map(type, texts)) == {str} else None
    elif _library_of(texts) and column_names(texts).count(column) == 1:
        table = _as_arrow(only_columns(texts, {column.strip().lower()}))
        if table and table.field(column).type in (pa.string(), pa.large_string(), pa.string_view()):
            return table[column].cast(pa.large_string())
    return None


def is_missing(cell: Any) -> bool:
    """Return whether the cell is None, or what pandas has in its place."""
    return (
        cell is None
        or (isinstance(cell, float) and cell != cell)
        or type(cell).__name__ in ("NAType", "NaTType")
    )


def save_by_content(table: Any, folder: AnyPath) -> AnyPath:
    """Write a table to a file in `folder` whose name and version depend on nothing but its content."""
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        file = _write(table, Path(scratch))
        with file.open("rb") as written:
            name = f"table-{hashlib.file_digest(written, 'sha256').hexdigest()[:16]}{file.suffix}"
        if not (folder / name).is_file():
            with atomic_write(folder / name, first_wins=True) as draft:
                shutil.move(file, draft)
                os.utime(draft, ns=(0, 0))
    return folder / name


def is_saved_table(path: str) -> bool:
    """Return whether `save_by_content` gave this path."""
    return bool(re.search(r"/table-[0-9a-f]{16}\.\w+$", path))


def column_names(table: Any) -> list[str]:
    if isinstance(table, list | tuple):
        return list(dict.fromkeys(name for row in table for name in row))
    if isinstance(table, Mapping):
        return list(table)
    return list(table.columns if _library_of(table) in ("pandas", "polars") else table.column_names)


def with_added_columns(table: Any, added: pa.Table, renames: Mapping[str, str]) -> Any:
    """Return a table of the same kind, with some columns renamed and the `added` ones after its own."""
    if _is_unchanged_batch(table):
        # Given a dict, `Dataset.map` guesses types from one batch, and casts labels to the input's classes.
        return with_added_columns(sys.modules["datasets"].Dataset(table.pa_table), added, renames).data.table
    match _library_of(table):
        case "pandas":
            columns = {
                name: column.to_pylist() if pa.types.is_list(column.type) else column.to_pandas().array
                for name, column in zip(added.column_names, added.columns, strict=True)
            }
            frame = table.rename(columns=renames)
            return sys.modules["pandas"].concat([frame, type(table)(columns, index=frame.index)], axis=1)
        case "polars":
            return table.rename(dict(renames)).hstack(sys.modules["polars"].from_arrow(added))
        case "datasets":
            datasets = sys.modules["datasets"]
            own = table.rename_columns(dict(renames)) if renames else table
            return datasets.concatenate_datasets([own, datasets.Dataset(added)], axis=1)
        case "pyarrow":
            own = pa.table(table).rename_columns(dict(renames))
            fields = pa.schema([*own.schema, *added.schema], own.schema.metadata)
            joined = pa.Table.from_arrays([*own.columns, *added.columns], schema=fields)
            return joined if isinstance(table, pa.Table) else pa.concat_batches(joined.to_batches())
    if isinstance(table, Mapping):
        return {renames.get(name, name): table[name] for name in table} | added.to_pydict()
    return [
        {renames.get(name, name): value for name, value in row.items()} | predicted
        for row, predicted in zip(table, added.to_pylist(), strict=True)
    ]


def _is_unchanged_batch(table: Any) -> bool:
    """Return whether the table is a batch as `Dataset.map` hands it out, with its Arrow table behind it."""
    return (
        type(table).__name__ == "LazyBatch"
        and list(table) == table.pa_table.column_names
        and all(name in table.keys_to_format or table[name] == table.format(name) for name in table)
    )


def _library_of(value: Any) -> str | None:
    """Return the library whose table the value is. Raise `DataError` for a near relative of a table."""
    for kind in type(value).__mro__:
        library = kind.__module__.partition(".")[0]
        if kind.__name__ in _TABLE_TYPES.get(library, ()):
            return library
        if advice := _ADVICE.get((library, kind.__name__)):
            raise DataError(f"A {kind.__name__} is not one table in memory. {advice}")
    return None


def _as_arrow(table: Any) -> pa.Table | None:
    """Return the table in Arrow, or None if its rows are too irregular to keep their values there."""
    match _library_of(table):
        case "pandas":
            if not table.columns.is_unique:
                name = table.columns[table.columns.duplicated()][0]
                raise DataError(f"Two columns of the frame are named {name!r}. Rename one.")
            try:
                return pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
            except (pa.ArrowException, OverflowError, TypeError):
                return None
        case "polars":
            return table.to_arrow()
        case "datasets":
            # The features hold the names of classes that are stored as numbers.
            metadata = table.features.arrow_schema.metadata
            return table.with_format("arrow")[:].replace_schema_metadata(metadata)
        case "pyarrow":
            return pa.table(table)
    return None


def _irregular_rows(table: Any) -> Iterator[Mapping[str, Any]]:
    if _library_of(table) == "pandas":
        table = table.astype(object).where(table.notna(), None).to_dict("records")
    elif isinstance(table, Mapping):
        columns = {name: table[name] for name in table}
        if any(isinstance(column, str) or not hasattr(column, "__len__") for column in columns.values()):
            raise DataError("A dict must hold a list for each column. For one row, give [row].")
        if len(set(map(len, columns.values()))) > 1:
            raise DataError("The dict's columns have different lengths. Give each a value for every row.")
        table = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return ({str(name): _plain(cell) for name, cell in row.items()} for row in table)


def _plain(cell: Any) -> Any:
    """Return the cell with numpy's values and tuples as Python's values and lists."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if is_missing(cell):
        return None
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, Mapping):
        return {key if isinstance(key, str | int) else str(key): _plain(value) for key, value in cell.items()}
    return cell


def _write(table: Any, folder: Path) -> Path:
    arrow = _as_arrow(table)
    if arrow is None:
        # JSON keeps each row's own keys, but has no dates or bytes.
        with suppress(TypeError), (folder / "table.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in _irregular_rows(table))
            return folder / "table.jsonl"
        rows = list(_irregular_rows(table))
        columns = {name: [row.get(name) for row in rows] for name in column_names(rows)}
        fields = [for_parquet(infer_field(name, values)) for name, values in columns.items()]
        arrow = pa.Table.from_arrays(list(map(to_array, columns.values(), fields)), schema=pa.schema(fields))
    try:
        with pq.ParquetWriter(folder / "table.parquet", arrow.schema, compression="zstd") as writer:
            # The bytes must not depend on how the table happens to be chunked.
            for start in range(0, len(arrow), _ROWS_PER_GROUP):
                writer.write_table(arrow.slice(start, _ROWS_PER_GROUP).combine_chunks())
    except pa.ArrowException as error:
        raise DataError(f"The table has a column that Parquet cannot hold ({error}). Drop it.") from None
    return folder / "table.parquet"
