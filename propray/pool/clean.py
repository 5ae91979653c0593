"""Turns a slice's documents into clean units, in an order fixed by a hash."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import regex

from propray.paths import AnyPath
from propray.pool.scan import read_documents
from propray.recipe.data import Clean, Data
from propray.recipe.values import Unit
from propray.records import Record, to_table
from propray.store.files import atomic_write, digest
from propray.text.hashing import stable_hash, text_hash
from propray.text.near_copies import ProtectedGold
from propray.text.units import cut

_MAX_SENTENCE_CHARACTERS = 2000
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
# These characters come from decoding with the wrong encoding, or from reading a binary file as text.
_GARBLED = regex.compile(r"[\x00-\x08\ufffd]")

GROUP_ROWS = 2000
_REPORT_KEY = b"propray.report"


def clean_units(
    records: Iterable[Record], data: Data, protected: ProtectedGold
) -> tuple[list[Record], Counter[str], list[dict[str, Any]]]:
    """Cut the documents into units, and drop those that are filtered out or match protected gold.

    Return the remaining units, the counts of documents and of each outcome, and the near-copies found.
    """
    units, near_copies = [], []
    counts: Counter[str] = Counter()
    for record in records:
        counts["documents"] += 1
        if original := protected.original_of(record.text):
            counts["near_copy"] += 1
            near_copies.append({"id": record.id, "copy_of": original[0], "share": round(original[1], 3)})
            continue
        for unit in cut(record, data.unit):
            reason = drop_reason(unit.text, data.unit, data.clean) or (
                protected.holds(unit.text) and "protected"
            )
            counts[reason or "clean"] += 1
            if not reason:
                units.append(unit)
    return units, counts, near_copies


def slice_file(folder: AnyPath, number: int) -> AnyPath:
    return folder / f"{number:06}.parquet"


@dataclass(frozen=True)
class CleanSlices:
    """A task that takes the numbers of some slices and commits a Parquet file of clean units for each."""

    scanned: Sequence[AnyPath]
    data: Data
    protected: ProtectedGold
    folder: AnyPath

    def __call__(self, slices: Sequence[int]) -> None:
        for number, records in zip(slices, read_documents(self.scanned, slices), strict=True):
            units, counts, near_copies = clean_units(records, self.data, self.protected)
            units.sort(key=lambda unit: (stable_hash(unit.id, self.data.seed, "unit"), unit.text))
            hashed = [replace(unit, columns={"hash": text_hash(unit.text)}) for unit in units]
            table = to_table(hashed, [pa.field("hash", pa.uint64())])
            content_digest = digest([(unit.id, unit.lang, unit.columns["hash"]) for unit in hashed])
            report = json.dumps({"counts": counts, "near_copies": near_copies, "digest": content_digest})
            table = table.replace_schema_metadata({**table.schema.metadata, _REPORT_KEY: report})
            with atomic_write(slice_file(self.folder, number), first_wins=True) as draft:
                pq.write_table(table, draft, row_group_size=GROUP_ROWS, compression="zstd")


def read_slice(path: AnyPath) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the hash of each unit's text, and the slice's report."""
    with path.open("rb") as raw, pq.ParquetFile(raw) as file:
        hashes = file.read(["hash"], use_threads=False)["hash"].to_numpy()
        return hashes, json.loads(file.metadata.metadata[_REPORT_KEY])


def drop_reason(text: str, unit: Unit, clean: Clean) -> str | None:
    """Return why the text should be dropped (`too_short`, `too_long` or `junk`), or None to keep it."""
    max_characters = clean.max_characters
    if max_characters == "auto":
        max_characters = _MAX_SENTENCE_CHARACTERS if unit == "sentence" else len(text)
    if len(text) < clean.min_characters:
        return "too_short"
    if len(text) > max_characters:
        return "too_long"
    letters, visible = len(_NOT_LETTERS.sub("", text)), sum(map(len, text.split()))
    if clean.min_letters and (letters < clean.min_letters * visible or _GARBLED.search(text)):
        return "junk"
    return None
