"""Holds the rows that can be labelled, and reads them from a corpus of any size."""

import random
import threading
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from propray.errors import DataError
from propray.formats.corpus import RowCounts, read_corpus
from propray.formats.files import discovery
from propray.formats.sampling import sample
from propray.pool.clean import drop_reason
from propray.pool.ngram_scorer import NgramScorer
from propray.recipe.data import Clean, Data, Source
from propray.recipe.values import Unit
from propray.records import Record
from propray.selection.candidates import text_key
from propray.text.units import cut

SAMPLE_ROWS = 120_000
SAMPLE_CHARACTERS = 100_000_000
"""A corpus that is larger than either of these is sampled."""
_ROOM_FOR_SAMPLE = 1.2
_ROOM_FOR_SEARCHES = 2
_LEAST_SHARE = 0.02
"""The sample takes at least this share of what is read, so it is drawn from some files of a huge corpus."""
_FIRST_ROWS = 2000
_BATCH_CHARACTERS = 200_000
_CLEAN, _MAX_REJECTED = Clean(), Data().max_rejected


class Pool:
    """Distinct texts, numbered in the order in which they came. Threads may read it while it grows."""

    def __init__(self, gold: Sequence[Record]) -> None:
        self.records: list[Record] = []
        self.number_of: dict[int, int] = {}
        """The number of the row that has each `text_key`."""
        self.keys = np.zeros(len(gold) + _ROOM_FOR_SEARCHES * SAMPLE_ROWS, np.uint64)
        """The key of each row. Sorting by it shuffles the rows."""
        self._batches: list[pa.Array] = []
        self._size = self._characters = 0
        self._lock = threading.Lock()
        self.add(gold)
        self._gold_rows, self._characters = self._size, 0

    def __len__(self) -> int:
        return self._size

    @property
    def fullness(self) -> float:
        """The size of what came from the corpus, as a multiple of the size of a sample."""
        return max((self._size - self._gold_rows) / SAMPLE_ROWS, self._characters / SAMPLE_CHARACTERS)

    @property
    def is_full(self) -> bool:
        return self.fullness >= _ROOM_FOR_SEARCHES

    def add(self, records: Iterable[Record], share: float = 1.0) -> int:
        """Add the texts that are new, or about this `share` of them, and return their number."""
        with self._lock:
            first = self._size
            for record in records:
                key = text_key(record.text)
                if key < share * 2**64 and key not in self.number_of and len(self.records) < len(self.keys):
                    self.keys[len(self.records)] = key
                    self.records.append(record)
                    self.number_of[key] = len(self.records) - 1
                    self._characters += len(record.text)
            if added := self.texts(range(first, len(self.records))):
                self._batches.append(pa.array(added, pa.large_string()))
            self._size = len(self.records)
            return len(added)

    def texts(self, rows: Iterable[int], characters: int | None = None) -> list[str]:
        return [self.records[row].text[:characters] for row in rows]

    def shuffled(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Return `count` of the rows at random, and always the same ones."""
        if len(rows) > count:
            rows = rows[np.argpartition(self.keys[rows], count)[:count]]
        return rows[np.argsort(self.keys[rows])]

    def scores(self, scorer: NgramScorer) -> np.ndarray:
        return np.concatenate([scorer.scores(batch) for batch in list(self._batches)])


class Corpus:
    """A corpus that is cut into units. Making one reads its start, so a wrong column is refused at once."""

    def __init__(self, source: Source, unit: Unit) -> None:
        self.source, self.unit = source, unit
        self._parts = discovery.parts(source)
        documents, row_counts, scale = sample(self._parts, source)
        row_counts.check(_MAX_REJECTED)
        random.Random(0).shuffle(documents)
        self.first_units: list[Record] = []
        """Some units to start with, from the starts of a few files."""
        characters_cut = 0
        for document in documents:
            self.first_units += self._units(document)
            characters_cut += len(document.text)
            if len(self.first_units) >= _FIRST_ROWS:
                break
        if not self.first_units:
            raise DataError(f"{source} has no text to label. Check the text's column and --unit.")
        characters = scale * sum(len(document.text) for document in documents)
        rows = len(self.first_units) * characters / characters_cut
        self.share = max(_LEAST_SHARE, min(1.0, SAMPLE_ROWS / rows, SAMPLE_CHARACTERS / characters))
        """The share of the units that makes a sample of the right size."""
        del self.first_units[_FIRST_ROWS:]

    def is_sample_complete(self, pool: Pool) -> bool:
        """Return whether the pool has outgrown a sample, by more than a poor estimate of `share` explains."""
        return pool.fullness >= _ROOM_FOR_SAMPLE

    def batches(self, seed: int, row_counts: RowCounts) -> Iterator[list[Record]]:
        """Yield all the units, with the files in an order that `seed` sets. Bad rows are only counted."""
        parts = random.Random(seed).sample(self._parts, len(self._parts))
        batch, characters = list[Record](), 0
        for _, document in read_corpus(parts, self.source, 1, row_counts, None):
            batch += self._units(document)
            characters += len(document.text)
            if characters >= _BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
        yield batch

    def _units(self, document: Record) -> list[Record]:
        """Return the units without any labels or other columns. Cutting leaves scraps, which are dropped."""
        if self.unit != "row":
            return [one for one in cut(document, self.unit) if not drop_reason(one.text, self.unit, _CLEAN)]
        record = Record(document.id, document.text, document.doc_id, document.offset, document.lang)
        return [record] if record.text.strip() else []
