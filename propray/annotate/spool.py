"""Cuts a bundle of input files into Arrow files of bounded size, which any worker can then take."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby, tee
from typing import Any

import pyarrow as pa

from propray.annotate.columns import Columns
from propray.formats.corpus import Tally, read_corpus
from propray.formats.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.formats.rejects import rejects_file
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record, chunks, from_table, to_table
from propray.store.files import atomic_write


@dataclass
class Bundle:
    """Input files that were cut together, as the output's marker remembers them."""

    name: str
    """Sorts in the order of the input, and stands for the files' versions and how they were read."""
    files: list[str]
    rows: list[int] = field(default_factory=list)
    """In each shard."""
    tally: dict[str, Any] = field(default_factory=dict)
    """Empty until the bundle has been cut."""
    columns: list[list[str]] = field(default_factory=list)

    def shard(self, index: int) -> str:
        return f"part-{self.name}-{index:06}.parquet"

    def piece(self, index: int) -> str:
        return f"{self.name}-{index:06}.arrow"


@dataclass(frozen=True)
class SpooledRows:
    path: AnyPath
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self) -> list[Record]:
        return from_table(pa.ipc.open_file(self.path.read_bytes()).read_all())


@dataclass(frozen=True)
class Cut:
    source: Source
    max_rejected: float
    folder: AnyPath
    input_columns: InputColumns

    def __call__(self, item: tuple[str, Sequence[Part]]) -> Bundle:
        name, parts = item
        bundle = Bundle(name, [part.signature for part in parts])
        tally, columns = Tally(), Columns()
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with rejects_file(self.folder / "_rejected" / f"{name}.jsonl") as rejects:
            ahead, behind = tee(
                read_corpus(parts, self.source, self.max_rejected, tally, rejects, self.input_columns)
            )
            for index, chunk in enumerate(chunks(record for _, record in ahead)):
                for part, pairs in groupby([next(behind) for _ in chunk], key=lambda pair: pair[0]):
                    columns.learn([record for _, record in pairs], part)
                table = to_table(chunk, columns.fields())
                with (
                    atomic_write(self.folder / "_spool" / bundle.piece(index)) as draft,
                    pa.ipc.new_file(str(draft), table.schema, options=options) as writer,
                ):
                    writer.write_table(table)
                bundle.rows.append(len(chunk))
        bundle.tally, bundle.columns = asdict(tally), columns.dump()
        return bundle
