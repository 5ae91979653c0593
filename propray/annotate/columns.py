"""Finds one set of types for the input's other columns, over all its files."""

import base64
from collections.abc import Iterable, Sequence

import pyarrow as pa

from propray import paths, progress
from propray.errors import DataError
from propray.formats import column_types, parquet
from propray.formats.discovery import Part
from propray.records import Record, holds_json, json_field

_MAX_COLUMNS = 2000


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
        return list(map(column_types.for_parquet, self.fields()))

    def note_json_columns(self) -> None:
        """Name the columns whose values are too irregular for an Arrow type."""
        for field, file in self._known.values():
            if holds_json(field):
                progress.note(
                    f"The values of the column {field.name!r} have no one type, as {file} shows, so Parquet "
                    "holds them as JSON text."
                )

    def learn(self, records: Sequence[Record], part: Part) -> None:
        """Widen the known types to fit these records, which come from `part`.

        A Parquet file declares its columns' types. Those of other formats are inferred.
        """
        if self._declared[0] != part:
            has_schema = part.format == "parquet"
            self._declared = (part, parquet.schema(paths.to_path(part.path)) if has_schema else pa.schema([]))
        declared = self._declared[1]
        names = dict.fromkeys(name for record in records for name in record.columns)
        if len(names.keys() | self._known.keys()) > max(_MAX_COLUMNS, len(declared)):
            raise DataError(
                f"{part.path}: the rows have more than {_MAX_COLUMNS:,} different keys, and each would be a "
                "column. Move the keys that vary into one object."
            )
        for name in names:
            original = name if name in declared.names else name.removeprefix("input_")
            field = declared.field(original) if original in declared.names else None
            if field is None or pa.types.is_dictionary(field.type):
                field = column_types.infer_field(name, [record.columns.get(name) for record in records])
            self._widen(json_field(name) if holds_json(field) else pa.field(name, field.type), part.path)

    def _widen(self, field: pa.Field, file: str) -> None:
        known, known_file = self._known.get(field.name, (field, file))
        wider = column_types.widened(known, field)
        if wider is None:
            raise DataError(
                f"The column {field.name!r} is {known.type} in {known_file} but {field.type} in {file}. "
                "Give it one type, or tag the files apart."
            )
        self._known[field.name] = (wider, known_file if wider.equals(known, check_metadata=True) else file)
