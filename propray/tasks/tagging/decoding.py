"""Turns a lattice's tags into spans, at an operating point."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from propray.arrays import bounds_of
from propray.recipe.values import Decoder, Punctuation
from propray.record_columns import Spans
from propray.records import SCORE_DIGITS
from propray.tasks.tagging.lattice import Lattice
from propray.tasks.tagging.targets import to_runs

_QUOTES = frozenset("\"'“”‘’«»‹›„‚「」『』")
PUNCTUATION_TESTS: dict[Punctuation, Callable[[str], bool]] = {
    "quotes": _QUOTES.__contains__,
    "all": lambda character: unicodedata.category(character).startswith("P"),
}


@dataclass(frozen=True)
class Point:
    """An operating point: the settings that turn scores into spans. See `recipe.model.OperatingPoint`."""

    decoder: Decoder = "viterbi"
    bias: float = 0.0
    gap: int = 0
    punctuation: Punctuation = "none"


def find_spans(lattice: Lattice, point: Point) -> Spans:
    """Return the records' spans, in order. Touching spans of one label are joined, unless the gap is -1.

    A span's score is the mean probability of its label over its words.
    """
    words, (tags, probs) = lattice.words, lattice.tags(point.decoder, point.bias)
    firsts, lasts, labels = to_runs(tags)
    totals = np.append(0, probs.cumsum(dtype=np.float64))
    scores = ((totals[lasts] - totals[firsts]) / (lasts - firsts)).round(SCORE_DIGITS)
    layers, first_words = np.divmod(firsts, max(1, len(words.ranges)))
    records = np.searchsorted(words.record_bounds, first_words, side="right") - 1
    starts, ends = words.ranges[first_words, 0], words.ranges[first_words + lasts - firsts - 1, 1]
    spans = Spans(records, starts, ends, labels + layers, scores).take(np.argsort(records, kind="stable"))
    if point.punctuation != "none" and len(records):
        spans = _include_punctuation(spans, words.rows["text"], PUNCTUATION_TESTS[point.punctuation])
    return spans.merged(point.gap)


def _include_punctuation(spans: Spans, column: pa.ChunkedArray, is_included: Callable[[str], bool]) -> Spans:
    """Widen each span over the punctuation next to it, but not into a neighbouring span."""
    texts = column.to_pylist()
    # The line breaks keep a span inside its own record.
    joined = "\n".join(["", *texts, ""])
    shift = 1 + bounds_of([len(text) + 1 for text in texts])[spans.record]
    included = [ord(character) for character in set(joined) if is_included(character)]
    others = np.flatnonzero(~np.isin(np.frombuffer(joined.encode("utf-32-le"), np.uint32), included))
    starts, ends = spans.start + shift, spans.end + shift
    # A record's spans come layer by layer, and those of two layers may overlap.
    next_starts = np.append(starts[1:], 0)
    ceilings = np.where(next_starts >= ends, next_starts, len(joined))
    ends = np.minimum(others[np.searchsorted(others, ends)], ceilings)
    last_ends = np.append(0, ends[:-1])
    floors = np.where(last_ends <= starts, last_ends, 0)
    starts = np.maximum(others[np.searchsorted(others, starts) - 1] + 1, floors)
    return spans._replace(start=starts - shift, end=ends - shift)
