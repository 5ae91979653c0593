"""A corpus cut into Arrow files of bounded size, whose other columns agree on one set of types."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from propray.errors import DataError
from propray.records import Record, chunks, from_table, to_table
from propray.store.files import committing

_MISFIT = (pa.ArrowException, OverflowError, TypeError)


@dataclass(frozen=True)
class SpooledRows:
    path: Path
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self) -> list[Record]:
        with pa.memory_map(str(self.path)) as file:
            return from_table(pa.ipc.open_file(file).read_all())


@dataclass(frozen=True)
class Spool:
    folder: Path

    @property
    def complete(self) -> bool:
        return self._schema.exists()

    def fill(self, items: Iterable[tuple[Path | None, Record]]) -> None:
        """Spool records, each with the file that it came from, in place of what was here."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        shared: dict[str, tuple[pa.Field, Path | None]] = {}
        ahead, behind = tee(items)
        for index, chunk in enumerate(chunks(record for _, record in ahead)):
            by_file: dict[Path | None, list[Record]] = {}
            for record, (file, _) in zip(chunk, behind, strict=False):
                by_file.setdefault(file, []).append(record)
            for file, records in by_file.items():
                for field in _fields(records, file):
                    shared[field.name] = _widened(*shared.get(field.name, (field, file)), field, file)
            table = to_table(chunk, [field for field, _ in shared.values()])
            with pa.ipc.new_file(str(self.folder / f"{index:09}-{len(chunk)}.arrow"), table.schema) as writer:
                writer.write_table(table)
        schema = pa.schema([field.with_type(_storable(field.type)) for field, _ in shared.values()])
        with committing(self._schema) as draft:
            draft.write_bytes(schema.serialize())

    def pieces(self) -> list[SpooledRows]:
        return [
            SpooledRows(path, int(path.stem.split("-")[1])) for path in sorted(self.folder.glob("*.arrow"))
        ]

    def columns(self) -> list[pa.Field]:
        return list(pa.ipc.read_schema(pa.py_buffer(self._schema.read_bytes())))

    @property
    def _schema(self) -> Path:
        return self.folder / "columns.schema"


def _fields(records: Sequence[Record], file: Path | None) -> Iterable[pa.Field]:
    """Parquet says what its columns' types are; those of other formats are inferred."""
    declared = pq.read_schema(file) if file and file.suffix.lower() == ".parquet" else pa.schema([])
    for name in dict.fromkeys(name for record in records for name in record.columns):
        original = name if name in declared.names else name.removeprefix("input_")
        if original in declared.names and not pa.types.is_dictionary(kind := declared.field(original).type):
            yield pa.field(name, kind)
            continue
        try:
            yield pa.field(name, pa.array([record.columns.get(name) for record in records]).type)
        except _MISFIT as error:
            raise DataError(
                f"{file}: the column {name!r} mixes types ({error}). Give it one, or drop it."
            ) from None


def _widened(
    known: pa.Field, known_file: Path | None, field: pa.Field, file: Path | None
) -> tuple[pa.Field, Path | None]:
    try:
        wide = pa.unify_schemas([pa.schema([known]), pa.schema([field])], promote_options="permissive").field(
            0
        )
    except _MISFIT:
        raise DataError(
            f"The column {field.name!r} is {known.type} in {known_file} but {field.type} in {file}. "
            "Give it one type, or tag the files apart."
        ) from None
    return wide, known_file if wide == known else file


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no struct without fields, which is what a column of `{}` is inferred as."""
    if pa.types.is_struct(kind):
        fields = [field.with_type(_storable(field.type)) for field in kind]
        return pa.struct(fields) if fields else pa.map_(pa.string(), pa.string())
    return pa.list_(_storable(kind.value_type)) if pa.types.is_list(kind) else kind
