"""One set of types for the input's other columns, over all its files."""

import base64
from collections.abc import Iterable, Sequence

import pyarrow as pa

from propray import paths
from propray.errors import DataError
from propray.formats import parquet
from propray.formats.discovery import Part
from propray.records import Record

_MISFIT = (pa.ArrowException, OverflowError, TypeError)


class Columns:
    def __init__(self, dumps: Iterable[list[list[str]]] = ()) -> None:
        self._known: dict[str, tuple[pa.Field, str]] = {}
        """Each column, with the file that gave it its type."""
        self._declared: tuple[Part | None, pa.Schema] = (None, pa.schema([]))
        for dump in dumps:
            for encoded, file in dump:
                self._widen(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded))).field(0), file)

    def dump(self) -> list[list[str]]:
        return [
            [base64.b64encode(pa.schema([field]).serialize()).decode(), file]
            for field, file in self._known.values()
        ]

    def fields(self) -> list[pa.Field]:
        return [field for field, _ in self._known.values()]

    def for_parquet(self) -> list[pa.Field]:
        return [field.with_type(_storable(field.type)) for field in self.fields()]

    def learn(self, records: Sequence[Record], part: Part) -> None:
        """Parquet says what its columns' types are; those of other formats are inferred."""
        if self._declared[0] != part:
            typed = part.format == "parquet"
            self._declared = (part, parquet.schema(paths.to_path(part.path)) if typed else pa.schema([]))
        declared = self._declared[1]
        for name in dict.fromkeys(name for record in records for name in record.columns):
            original = name if name in declared.names else name.removeprefix("input_")
            kind = declared.field(original).type if original in declared.names else None
            if kind is None or pa.types.is_dictionary(kind):
                try:
                    kind = pa.array([record.columns.get(name) for record in records]).type
                except _MISFIT as error:
                    raise DataError(
                        f"{part.path}: the column {name!r} mixes types ({error}). Give it one, or drop it."
                    ) from None
            self._widen(pa.field(name, kind), part.path)

    def _widen(self, field: pa.Field, file: str) -> None:
        known, known_file = self._known.get(field.name, (field, file))
        try:
            wide = pa.unify_schemas([pa.schema([known]), pa.schema([field])], promote_options="permissive")
        except _MISFIT:
            raise DataError(
                f"The column {field.name!r} is {known.type} in {known_file} but {field.type} in {file}. "
                "Give it one type, or tag the files apart."
            ) from None
        self._known[field.name] = (wide.field(0), known_file if wide.field(0) == known else file)


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no struct without fields, which is what a column of `{}` is inferred as."""
    if pa.types.is_struct(kind):
        fields = [field.with_type(_storable(field.type)) for field in kind]
        return pa.struct(fields) if fields else pa.map_(pa.string(), pa.string())
    return pa.list_(_storable(kind.value_type)) if pa.types.is_list(kind) else kind
