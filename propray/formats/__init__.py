"""Reads users' files into records."""

import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from propray import paths
from propray.errors import DataError
from propray.formats import archives, hub, jsonl, parquet, ptc, tables, texts
from propray.formats.layout import Part, parts
from propray.formats.rows import NOT_UTF8, Row, to_record
from propray.paths import Place
from propray.recipe.schema import Format, Source
from propray.records import Record

READERS: dict[Format, Callable[[Place, Source], Iterator[Row]]] = {
    "jsonl": jsonl.read,
    "parquet": parquet.read,
    "csv": tables.read,
    "text": texts.read,
    "tar": archives.read,
    "ptc": ptc.read,
}


def read_labelled(source: Source) -> list[Record]:
    """Gold or predictions. The first bad row stops the read, and so does an id that comes twice."""
    places: dict[str, str] = {}
    records = []
    for part in parts(source):
        for row, record in parsed(part, source, labelled=True):
            if isinstance(record, str):
                raise DataError(f"{row.place}: {record}")
            if record.id in places:
                raise DataError(
                    f"{row.place}: the id {record.id!r} is also at {places[record.id]}. "
                    "Give each row its own."
                )
            places[record.id] = row.place
            records.append(record)
    return records


def read_predictions(source: Source) -> list[Record]:
    path = None if source.path[0].startswith(hub.SCHEME) else paths.place(source.path[0])
    # A submission file has no articles beside it, which reading it as a split would need.
    if path and len(source.path) == 1 and path.exists() and ptc.matches(path):
        try:
            return ptc.read_predictions(path)
        except UnicodeDecodeError:
            raise DataError(f"{source}: {NOT_UTF8}") from None
    return read_labelled(source)


def parsed(
    part: Part, source: Source, *, labelled: bool, rows: Iterable[Row] | None = None
) -> Iterator[tuple[Row, Record | str]]:
    """Each of the part's rows with its record, or with the reason why it has none."""
    if rows is None and part.format == "datasets":
        rows = hub.read(part.path, part.shard, source)
    try:
        for row in rows or READERS[part.format](paths.place(part.path), source):
            if row.values is None:
                yield row, str(row.problem)
                continue
            name = part.name if row.line is None else f"{part.name}:{row.line}"
            try:
                yield row, to_record(row.values, source, name, labelled=labelled)
            except DataError as error:
                yield row, str(error)
    except UnicodeDecodeError:
        raise DataError(f"{part.path}: {NOT_UTF8}") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, pa.ArrowException) as error:
        # Decompressors raise OSError too, but without a number.
        if getattr(error, "errno", None):
            raise DataError(f"{part.path} cannot be read: {error}.") from None
        raise DataError(f"{part.path} is cut off or damaged ({error}). Copy or download it again.") from None
