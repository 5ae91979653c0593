"""Manages the folder or file that `tag` writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from propray import paths
from propray.errors import ConfigError
from propray.formats import discovery, parquet
from propray.formats.writing import SUFFIXES, format_for, save
from propray.inference.shards import read_totals, write_shard
from propray.paths import AnyPath
from propray.records import FORMAT, Record, with_schema
from propray.store.files import atomic_write, read_json

MARKER = "_propray.json"


def work_folder(output: AnyPath) -> AnyPath:
    """Return the folder for the shards: `output` itself, or a hidden one beside it if it names a file."""
    remedy = f"Name a folder, or a file that ends in {', '.join(SUFFIXES)}."
    looks_like_file = discovery.format_of(output.name) or output.suffix.lower() in (
        ".xls",
        ".labels",
        ".out",
        ".gz",
    )
    if output.is_dir() or not looks_like_file:
        if output.is_file():
            raise ConfigError(f"{output} is a file. {remedy}")
        return output
    if not output.name.lower().endswith(SUFFIXES):
        raise ConfigError(f"Cannot write {output}. {remedy}")
    return output.with_name(f".{output.name}.propray")


def claim_output(output: AnyPath, present: set[str], model: str) -> dict[str, Any]:
    """Return the output's marker, or a new one if it has none for the model whose digest is `model`.

    Raise `ConfigError` if the output holds the work of another model or another program, or has another
    format. `present` names the files in its work folder.
    """
    folder = work_folder(output)
    occupied = (
        any(not name.startswith(("_", ".")) for name in present) if folder == output else output.is_file()
    )
    marker = read_json(folder / MARKER) if MARKER in present else {}
    if occupied and not marker:
        raise ConfigError(f"{output} exists and was not written by `propray tag`. Name another output.")
    if marker.get("format", FORMAT) != FORMAT:
        raise ConfigError(
            f"{output} has format {marker['format']}, and this propray writes {FORMAT}. Upgrade it."
        )
    if occupied and marker["model"] != model:
        raise ConfigError(f"{output} was tagged by another model. Name another output, or remove this one.")
    return marker if marker.get("model") == model else {"format": FORMAT, "model": model, "bundles": []}


def rewrite_with_columns(files: Sequence[AnyPath], columns: Sequence[pa.Field]) -> None:
    """Give tagged shards the columns that later input has added or widened."""
    for file in files:
        table = with_schema(parquet.table(file), columns)
        write_shard(table, read_totals(file), file, first_wins=False)


def join_shards(files: Sequence[AnyPath], output: AnyPath) -> None:
    """Concatenate the shards into one file, in the format that the name of `output` implies."""
    if output.suffix.lower() != ".parquet":
        save(_ShardRecords(files), output, format_for(output), predicted=True).warn()
        return
    with (
        atomic_write(output) as draft,
        pq.ParquetWriter(draft, parquet.schema(files[0]), compression="zstd") as writer,
    ):
        for file in files:
            writer.write_table(parquet.table(file))


@dataclass(frozen=True)
class _ShardRecords:
    """The records of some shards, which can be iterated repeatedly with one shard in memory."""

    files: Sequence[AnyPath]

    def __iter__(self) -> Iterator[Record]:
        return (record for file in self.files for record in parquet.records(file))


def remove_temporary_files(folder: AnyPath) -> None:
    """Remove the spool, and the partly written shards that killed workers left."""
    paths.remove_tree(folder / "_spool")
    for name in paths.names(folder):
        if name.startswith(".part-") and name.endswith(".tmp"):
            (folder / name).unlink(missing_ok=True)
