"""A term list that a tagger keeps in its folder, and whose matches replace the spans that they overlap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from propray.formats.files.teacher_files import Term
from propray.models import folder as model_folder
from propray.models.teachers.terms import TermFinder, read_stored_terms, write_terms
from propray.paths import AnyPath
from propray.record_columns import Spans
from propray.store.files import write_json
from propray.text.matching import CaseSensitive

KEY = "overlay"
"""The key of a model's description that holds the options of its term list."""


def add_overlay(folder: AnyPath, terms: Sequence[Term], case_sensitive: CaseSensitive) -> None:
    """Store the terms in the folder of a tagger."""
    write_terms(terms, folder)
    description = model_folder.read_description(folder)
    write_json(folder / model_folder.SETTINGS, {**description, KEY: {"case_sensitive": case_sensitive}})


class TermOverlay:
    """The loaded term list of a tagger."""

    def __init__(self, folder: AnyPath, description: Mapping[str, Any]) -> None:
        self._find = TermFinder(read_stored_terms(folder), description[KEY]["case_sensitive"])
        self._labels = description["settings"]["labels"] or [None]

    def laid_over(self, column: pa.Array, texts: pa.ChunkedArray) -> pa.Array:
        """Return the texts' matches, with those of the spans in `column` that overlap no match."""
        index_of = {label: index for index, label in enumerate(self._labels)}
        found = [
            (row, start, end, index_of.get(terms[0].label, 0))
            for row, text in enumerate(texts.to_pylist())
            for (start, end), terms in self._find(text).items()
        ]
        if not found:
            return column
        record, start, end, label = np.array(found, np.int64).T
        matches = Spans(record, start, end, label, np.ones(len(found), np.float32))
        predicted = Spans.from_arrow(pa.chunked_array([column]), self._labels)
        predicted = predicted._replace(label=predicted.label.clip(0)).take(~_overlaps(predicted, matches))
        spans = Spans(*map(np.concatenate, zip(matches, predicted, strict=True)))
        return spans.take(np.lexsort((spans.end, spans.start, spans.record))).to_arrow(
            len(texts), self._labels
        )


def _overlaps(spans: Spans, matches: Spans) -> np.ndarray:
    """Return whether each span overlaps one of the matches, which are in order and disjoint."""
    # Each record gets a stretch of one number line.
    stretch = int(max(spans.end.max(initial=0), matches.end.max()))
    begun = np.searchsorted(matches.record * stretch + matches.start, spans.record * stretch + spans.end)
    ended = np.searchsorted(
        matches.record * stretch + matches.end, spans.record * stretch + spans.start, "right"
    )
    return begun > ended
