"""Makes the single pass over a whole corpus, which keeps the documents of the first slices."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from propray.formats.corpus import RowCounts, read_corpus
from propray.formats.files.discovery import Part
from propray.formats.files.rejects import rejects_file
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import SCHEMA, Record, from_table, to_table
from propray.store.files import atomic_write, read_json, write_json
from propray.text.hashing import stable_hash

_BUFFER_BYTES = 2**25
_BYTES_PER_RECORD = 400


@dataclass(frozen=True)
class Scan:
    """A task that reads a group of files into Arrow files whose batch n holds the documents of slice n."""

    source: Source
    max_rejected: float
    seed: int
    slices: int
    kept_slices: int
    folder: AnyPath

    def __call__(self, numbered_group: tuple[int, Sequence[Part]]) -> dict[str, Any]:
        number, parts = numbered_group
        manifest = self.folder / f"{number:06}.json"
        if not manifest.is_file():
            row_counts = RowCounts()
            files: list[str] = []
            with rejects_file(self.folder / "rejected" / f"{number:06}.jsonl") as rejects:
                rows = read_corpus(parts, self.source, self.max_rejected, row_counts, rejects)
                for records_by_slice in self._buffer_by_slice(record for _, record in rows):
                    files.append(f"{number:06}-{len(files):06}.arrow")
                    self._write(records_by_slice, self.folder / files[-1])
            write_json(manifest, {"tally": asdict(row_counts), "files": files})
        return read_json(manifest)

    def _buffer_by_slice(self, records: Iterator[Record]) -> Iterator[dict[int, list[Record]]]:
        """Group the records of the kept slices by slice, and yield about `_BUFFER_BYTES` at a time."""
        records_by_slice: dict[int, list[Record]] = {}
        buffered_bytes = 0
        for record in records:
            slice_number = stable_hash(record.id, self.seed, "pool") * self.slices >> 64
            if slice_number < self.kept_slices:
                records_by_slice.setdefault(slice_number, []).append(
                    Record(record.id, record.text, record.doc_id, record.offset, record.lang)
                )
                buffered_bytes += len(record.text) + _BYTES_PER_RECORD
                if buffered_bytes >= _BUFFER_BYTES:
                    yield records_by_slice
                    records_by_slice, buffered_bytes = {}, 0
        if records_by_slice:
            yield records_by_slice

    def _write(self, records_by_slice: dict[int, list[Record]], path: AnyPath) -> None:
        empty = pa.RecordBatch.from_pylist([], SCHEMA)
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with atomic_write(path) as draft, pa.ipc.new_file(str(draft), SCHEMA, options=options) as writer:
            for slice_number in range(self.kept_slices):
                records = records_by_slice.get(slice_number)
                writer.write_batch(to_table(records).to_batches()[0] if records else empty)


def read_documents(files: Sequence[AnyPath], slices: Sequence[int]) -> Iterator[list[Record]]:
    """Return the list of documents of each of the slices, read from the files that `Scan` wrote."""
    batches_by_slice: list[list[pa.RecordBatch]] = [[] for _ in slices]
    for path in files:
        with path.open("rb") as file:
            reader = pa.ipc.open_file(file)
            for batches, number in zip(batches_by_slice, slices, strict=True):
                batches.append(reader.get_batch(number))
    return (list(chain.from_iterable(map(from_table, batches))) for batches in batches_by_slice)
