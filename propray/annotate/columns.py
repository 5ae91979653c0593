"""Finds one set of types for the input's other columns, over all its files."""

import base64
from collections.abc import Iterable

import pyarrow as pa

from propray import progress
from propray.errors import DataError
from propray.formats.files import column_types
from propray.records import FIELDS, holds_json


def other_fields(schema: pa.Schema) -> list[pa.Field]:
    """Return the columns of a table of records that are no field of a record."""
    return [field for field in schema if field.name not in FIELDS]


class Columns:
    """The types of the input's other columns, widened as more rows are seen."""

    def __init__(self, dumps: Iterable[list[list[str]]] = ()) -> None:
        """Start from the merged results of earlier calls to `dump`."""
        self._known: dict[str, tuple[pa.Field, str]] = {}
        """The field of each column by name, with the file that determined its type."""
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

    def note_json_columns(self) -> None:
        """Name the columns whose values are too irregular for an Arrow type."""
        for field, file in self._known.values():
            if holds_json(field):
                progress.note(
                    f"The values of the column {field.name!r} have no one type, as {file} shows, so Parquet "
                    "holds them as JSON text."
                )

    def learn(self, schema: pa.Schema, file: str) -> None:
        """Widen the known types to fit a table of records, which comes from `file`."""
        for field in other_fields(schema):
            self._widen(field, file)
        if len(self._known) > max(column_types.MAX_COLUMNS, len(schema)):
            raise column_types.too_many_columns(file)

    def _widen(self, field: pa.Field, file: str) -> None:
        known, known_file = self._known.get(field.name, (field, file))
        wider = column_types.widened(known, field)
        if wider is None:
            raise DataError(
                f"The column {field.name!r} is {known.type} in {known_file} but {field.type} in {file}. "
                "Give it one type, or tag the files apart."
            )
        self._known[field.name] = (wider, known_file if wider.equals(known, check_metadata=True) else file)
