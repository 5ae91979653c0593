"""Keeps the most uncertain rows of a stream of any length, without those that are gold already."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from propray.records import CONFIDENCE, RANKING_SCORE, Record, is_classified, span_labels
from propray.selection.uncertainty import Uncertainty, labels_whole_text, uncertainty_of
from propray.text.hashing import text_hash
from propray.text.units import units

_CERTAIN = Uncertainty(0.0, {})
_MODEL_COLUMNS = ("marginals", RANKING_SCORE, CONFIDENCE)


class Candidate(NamedTuple):
    record: Record
    uncertainty: Uncertainty


class Shortlist:
    """The `size` most uncertain distinct texts seen so far.

    Ties are broken by a hash of the text, so rows without predictions give a random sample, and the order of
    the input does not matter.
    """

    def __init__(self, size: int, gold: Sequence[Record]) -> None:
        self.already_gold = 0
        """The number of rows that were left out because they are labelled, or their text is in the gold."""
        self.has_predictions = False
        self.labels: set[str] = set()
        """The labels that the predictions name."""
        self._size = size
        self._gold_keys = {text_key(text) for record in gold for text in _texts_labelled_by(record)}
        self._queue: list[tuple[float, int]] = []
        self._by_key: dict[int, Candidate] = {}

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            uncertainty, key = uncertainty_of(record), text_key(record.text)
            if uncertainty:
                self.has_predictions = True
                self.labels.update(record.probs or () if labels_whole_text(record) else span_labels(record))
            if key in self._gold_keys or (not uncertainty and (record.spans or is_classified(record))):
                self.already_gold += 1
            elif key not in self._by_key and record.text.strip():
                self._offer(key, record, uncertainty or _CERTAIN)

    @property
    def candidates(self) -> list[Candidate]:
        """The rows that are kept, the most uncertain first."""
        return [self._by_key[key] for _, key in sorted(self._queue, reverse=True)]

    def _offer(self, key: int, record: Record, uncertainty: Uncertainty) -> None:
        if len(self._queue) == self._size:
            if (uncertainty.level, key) < self._queue[0]:
                return
            del self._by_key[heapq.heappop(self._queue)[1]]
        heapq.heappush(self._queue, (uncertainty.level, key))
        columns = {name: value for name, value in record.columns.items() if name not in _MODEL_COLUMNS}
        self._by_key[key] = Candidate(replace(record, columns=columns), uncertainty)


def with_new_ids(records: Sequence[Record], gold_ids: set[str], prefix: str) -> list[Record]:
    """Prefix the ids that the gold or an earlier row has, since gold with a repeated id is refused."""
    taken, renamed = set(gold_ids), []
    for record in records:
        while record.id in taken:
            record = replace(record, id=f"{prefix}:{record.id}")
        taken.add(record.id)
        renamed.append(record)
    return renamed


def text_key(text: str) -> int:
    """Return a 64-bit hash that is the same for texts that differ only in case and spacing."""
    return text_hash(" ".join(text.casefold().split()))


def _texts_labelled_by(record: Record) -> list[str]:
    """Return the text, and if it is annotated with spans also the units into which a pool may cut it."""
    if record.spans is None:
        return [record.text]
    ranges = [*units(record.text, "sentence", record.lang), *units(record.text, "paragraph")]
    return [record.text, *(record.text[start:end] for start, end in ranges)]
