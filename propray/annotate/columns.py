"""Finds one set of types for the input's other columns, over all its files."""

import base64
from collections.abc import Iterable, Sequence

import pyarrow as pa

from propray import paths
from propray.errors import DataError
from propray.formats import parquet
from propray.formats.discovery import Part
from propray.records import Record

_TYPE_ERRORS = (pa.ArrowException, OverflowError, TypeError)


class Columns:
    """The types of the input's other columns, widened as more rows are seen."""

    def __init__(self, dumps: Iterable[list[list[str]]] = ()) -> None:
        """Start from the merged results of earlier calls to `dump`."""
        self._known: dict[str, tuple[pa.Field, str]] = {}
        """The field of each column by name, with the file that determined its type."""
        self._declared: tuple[Part | None, pa.Schema] = (None, pa.schema([]))
        for dump in dumps:
            for encoded, file in dump:
                self._widen(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded))).field(0), file)

    def dump(self) -> list[list[str]]:
        """Return a JSON-serialisable pair for each column: its encoded field and the file it came from."""
        return [
            [base64.b64encode(pa.schema([field]).serialize()).decode(), file]
            for field, file in self._known.values()
        ]

    def fields(self) -> list[pa.Field]:
        return [field for field, _ in self._known.values()]

    def for_parquet(self) -> list[pa.Field]:
        """Return the fields with types that Parquet can store."""
        return [field.with_type(_parquet_type(field.type)) for field in self.fields()]

    def learn(self, records: Sequence[Record], part: Part) -> None:
        """Widen the known types to fit these records, which come from `part`.

        A Parquet file declares its columns' types. Those of other formats are inferred.
        """
        if self._declared[0] != part:
            has_schema = part.format == "parquet"
            self._declared = (part, parquet.schema(paths.to_path(part.path)) if has_schema else pa.schema([]))
        declared = self._declared[1]
        for name in dict.fromkeys(name for record in records for name in record.columns):
            original = name if name in declared.names else name.removeprefix("input_")
            data_type = declared.field(original).type if original in declared.names else None
            if data_type is None or pa.types.is_dictionary(data_type):
                try:
                    data_type = pa.array([record.columns.get(name) for record in records]).type
                except _TYPE_ERRORS as error:
                    raise DataError(
                        f"{part.path}: the column {name!r} mixes types ({error}). Give it one, or drop it."
                    ) from None
            self._widen(pa.field(name, data_type), part.path)

    def _widen(self, field: pa.Field, file: str) -> None:
        known, known_file = self._known.get(field.name, (field, file))
        try:
            unified = pa.unify_schemas([pa.schema([known]), pa.schema([field])], promote_options="permissive")
        except _TYPE_ERRORS:
            raise DataError(
                f"The column {field.name!r} is {known.type} in {known_file} but {field.type} in {file}. "
                "Give it one type, or tag the files apart."
            ) from None
        self._known[field.name] = (unified.field(0), known_file if unified.field(0) == known else file)


def _parquet_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type with each empty struct replaced by a map of strings.

    Parquet has no struct without fields, which is what a column of `{}` is inferred as.
    """
    if pa.types.is_struct(data_type):
        fields = [field.with_type(_parquet_type(field.type)) for field in data_type]
        return pa.struct(fields) if fields else pa.map_(pa.string(), pa.string())
    return pa.list_(_parquet_type(data_type.value_type)) if pa.types.is_list(data_type) else data_type
