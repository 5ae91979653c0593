"""Cuts a bundle of input files into Arrow files of bounded size, which any worker can then take."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, groupby, islice, tee
from typing import Any

import pyarrow as pa

from propray.annotate.columns import Columns
from propray.annotate.shard_folder import shard_name
from propray.formats.corpus import Tally, read_corpus
from propray.formats.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.formats.rejects import rejects_file
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import chunks, to_table
from propray.store.files import atomic_write

REJECTED = "_rejected"


@dataclass
class Bundle:
    """A group of input files that are cut into shards together, as the output's marker records it."""

    name: str
    """A name that sorts in input order, and identifies the files' versions and how they were read."""
    files: list[str]
    """The signatures of the input files."""
    rows: list[int] = field(default_factory=list)
    """The number of rows in each shard."""
    tally: dict[str, Any] = field(default_factory=dict)
    """The counts of accepted and rejected rows. It is empty until the bundle has been cut."""
    columns: list[list[str]] = field(default_factory=list)
    """The types of the other columns, as `Columns.dump` returns them."""
    samples: list[str] = field(default_factory=list)
    """A digest of some bytes of each input file. A bundle without these is taken to match any content."""

    @property
    def shards(self) -> list[str]:
        return list(map(self.shard, range(len(self.rows))))

    def shard(self, index: int) -> str:
        """Return the name of the file that holds the tagged rows of shard `index`."""
        return shard_name(self.name, index)

    def spool_file(self, index: int) -> str:
        """Return the name of the file that holds the input rows of shard `index`."""
        return f"{self.name}-{index:06}.arrow"


@dataclass(frozen=True)
class SpooledRows:
    """The input rows of one shard, stored as an Arrow file in the spool."""

    path: AnyPath
    rows: int

    def __len__(self) -> int:
        return self.rows

    def read(self) -> pa.Table:
        return pa.ipc.open_file(self.path.read_bytes()).read_all()


@dataclass(frozen=True)
class BundleCutter:
    """A task that reads one bundle's input files and writes a spool file for each shard."""

    source: Source
    max_rejected: float
    spool: AnyPath
    input_columns: InputColumns
    shard_scale: int

    def __call__(self, earlier_and_parts: tuple[Bundle, Sequence[Part]]) -> Bundle:
        """Cut the bundle. One that was cut before is cut at the same rows, as some shards may be tagged."""
        earlier, parts = earlier_and_parts
        name = earlier.name
        bundle = Bundle(name, earlier.files, samples=earlier.samples)
        tally, columns = Tally(), Columns()
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with rejects_file(self.spool / REJECTED / f"{name}.jsonl") as rejects:
            ahead, behind = tee(
                read_corpus(parts, self.source, self.max_rejected, tally, rejects, self.input_columns)
            )
            records = (record for _, record in ahead)
            as_before = (list(islice(records, rows)) for rows in earlier.rows)
            for index, chunk in enumerate(chain(as_before, chunks(records, self.shard_scale))):
                for part, pairs in groupby([next(behind) for _ in chunk], key=lambda pair: pair[0]):
                    columns.learn([record for _, record in pairs], part)
                table = to_table(chunk, columns.fields())
                with (
                    atomic_write(self.spool / bundle.spool_file(index)) as draft,
                    pa.ipc.new_file(str(draft), table.schema, options=options) as writer,
                ):
                    writer.write_table(table)
                bundle.rows.append(len(chunk))
        bundle.tally, bundle.columns = asdict(tally), columns.dump()
        return bundle
