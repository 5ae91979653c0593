"""The one pass over a whole corpus, which keeps the documents of the first slices."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from propray.formats.corpus import Tally, read_corpus
from propray.formats.discovery import Part
from propray.formats.rejects import rejects_file
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import SCHEMA, Record, from_table, to_table
from propray.store.files import atomic_write, read_json, write_json
from propray.text.hashing import stable_hash

_BYTES_HELD = 2**25
_BYTES_PER_RECORD = 400


@dataclass(frozen=True)
class Scan:
    """Called with a numbered bundle, it writes Arrow files in which batch n holds documents of slice n."""

    source: Source
    max_rejected: float
    seed: int
    slices: int
    kept_slices: int
    folder: AnyPath

    def __call__(self, item: tuple[int, Sequence[Part]]) -> dict[str, Any]:
        number, parts = item
        manifest = self.folder / f"{number:06}.json"
        if not manifest.is_file():
            tally = Tally()
            files: list[str] = []
            with rejects_file(self.folder / "rejected" / f"{number:06}.jsonl") as rejects:
                rows = read_corpus(parts, self.source, self.max_rejected, tally, rejects)
                for held in self._loads(record for _, record in rows):
                    files.append(f"{number:06}-{len(files):06}.arrow")
                    self._write(held, self.folder / files[-1])
            write_json(manifest, {"tally": asdict(tally), "files": files})
        return read_json(manifest)

    def _loads(self, records: Iterator[Record]) -> Iterator[dict[int, list[Record]]]:
        held: dict[int, list[Record]] = {}
        size = 0
        for record in records:
            home = stable_hash(record.id, self.seed, "pool") * self.slices >> 64
            if home < self.kept_slices:
                held.setdefault(home, []).append(
                    Record(record.id, record.text, record.doc_id, record.offset, record.lang)
                )
                size += len(record.text) + _BYTES_PER_RECORD
                if size >= _BYTES_HELD:
                    yield held
                    held, size = {}, 0
        if held:
            yield held

    def _write(self, held: dict[int, list[Record]], path: AnyPath) -> None:
        empty = pa.RecordBatch.from_pylist([], SCHEMA)
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with atomic_write(path) as draft, pa.ipc.new_file(str(draft), SCHEMA, options=options) as writer:
            for home in range(self.kept_slices):
                writer.write_batch(to_table(held[home]).to_batches()[0] if home in held else empty)


def documents(files: Sequence[AnyPath], slices: Sequence[int]) -> Iterator[list[Record]]:
    """The documents of each of the slices."""
    found: list[list[pa.RecordBatch]] = [[] for _ in slices]
    for path in files:
        with path.open("rb") as file:
            reader = pa.ipc.open_file(file)
            for batches, number in zip(found, slices, strict=True):
                batches.append(reader.get_batch(number))
    return (list(chain.from_iterable(map(from_table, batches))) for batches in found)
