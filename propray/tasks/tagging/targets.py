"""Converts between character spans and per-word targets. `nn.crf` gives the numbering of tags."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from propray.arrays import flatten_lists, ranges, row_of_each
from propray.record_columns import Labels, Spans, probs_from_arrow, probs_to_arrow
from propray.records import Span
from propray.tasks.tagging.windows import Words
from propray.text.hashing import stable_hash

_RECORD_STRIDE = 2**32
"""The distance between records on one line of characters. It is larger than any offset."""


class WordLabels(NamedTuple):
    """The soft label of each word, as silver stores it."""

    score: np.ndarray
    """The probability of lying in any span."""
    probs: np.ndarray
    """The probabilities of the likeliest labels, as (words, kept labels)."""
    labels: np.ndarray | None
    """The index of the label of each of `probs`, or None if they are all labels in order."""
    confidence: np.ndarray
    """The probability of the word's likeliest class, in the layer where that is lowest."""


def to_tags(words: Words, labels: Labels, overlaps: str) -> np.ndarray:
    """Return each word's tags from the records' spans, as (words, layers).

    A word that a span touches is inside it.
    """
    spans = Spans.from_arrow(words.rows["spans"], labels)
    if labels[0] is None:
        spans = spans._replace(label=np.zeros_like(spans.label))
    spans = spans.take(spans.label >= 0).merged()
    if overlaps == "random":
        # The order comes from a hash, so that every worker and every resumed run gets the same one.
        fields = zip(spans.start.tolist(), spans.end.tolist(), spans.label.tolist(), strict=True)
        hashes = [
            stable_hash(repr(Span(start, end, labels[label])), 0, "overlap") for start, end, label in fields
        ]
        spans = spans.take(np.argsort(np.array(hashes, np.uint64), kind="stable"))
    elif overlaps != "keep":
        spans = spans.take(np.argsort(spans.start - spans.end, kind="stable"))
    is_layered, no_label = overlaps == "keep", np.zeros_like(spans.label)
    layer, label = (spans.label, no_label) if is_layered else (no_label, spans.label)

    word_starts, word_ends = _on_one_line(words)
    firsts = np.searchsorted(word_ends, spans.record * _RECORD_STRIDE + spans.start, side="right")
    lasts = np.searchsorted(word_starts, spans.record * _RECORD_STRIDE + spans.end)
    covered = ranges(firsts, np.maximum(firsts, lasts))
    covering = row_of_each(covered.bounds)
    # Later spans overwrite earlier ones, so by default the shortest wins.
    span_of_word = np.full((len(word_starts), len(labels) if is_layered else 1), -1)
    np.maximum.at(span_of_word, (covered.values, layer[covering]), covering)
    continues = (span_of_word >= 0) & (np.diff(span_of_word, axis=0, prepend=-1) == 0)
    # Units are decoded apart, so a span that began in an earlier one begins again.
    continues[words.unit_bounds[:-1]] = False
    # Words outside every span have the index -1, which picks the O at the end.
    return np.append(1 + 2 * label, 0).astype(np.int32)[span_of_word] + continues


def to_runs(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first word, the word after the last, and the label's index of each span in legal tags."""
    firsts = np.flatnonzero(tags % 2 == 1)
    breaks = np.append(np.flatnonzero((tags == 0) | (tags % 2 == 1)), len(tags))
    return firsts, breaks[np.searchsorted(breaks, firsts, side="right")], tags[firsts] // 2


def to_marginals(words: Words, soft: WordLabels, labels: Labels) -> pa.Array:
    """Return a column of soft labels, with one span for each word.

    Its `score` is the probability of lying in any span, and `probs` has those of the likeliest labels.
    """
    records = row_of_each(words.record_bounds)
    spans = Spans(records, words.ranges[:, 0], words.ranges[:, 1], np.zeros_like(records), soft.score)
    probs = None if labels[0] is None else probs_to_arrow(soft.probs, labels, soft.labels)
    return spans.to_arrow(len(words.rows), [None], probs)


def from_marginals(words: Words, labels: Labels, layers: int) -> np.ndarray:
    """Return soft targets, as (words, layers, classes), from the column that `to_marginals` made.

    Each word takes the soft label of the range in which it starts, if there is one.
    """
    column = words.rows["marginals"]
    spans = Spans.from_arrow(column, labels)
    inside = np.zeros((len(spans.start) + 1, len(labels)), np.float32)
    if labels[0] is None:
        inside[:-1, 0] = spans.score
    else:
        inside[:-1] = probs_from_arrow(flatten_lists(column)[0].field("probs"), labels)
    layered = inside.reshape(len(inside), layers, -1)
    total = layered.sum(2, keepdims=True)
    # A teacher with a sequence per label can give a word more than 1 in all.
    table = np.concatenate([np.maximum(0, 1 - total), layered / np.maximum(1, total)], 2)
    word_starts, shift = _on_one_line(words)[0], spans.record * _RECORD_STRIDE
    rows = np.searchsorted(spans.end + shift, word_starts, side="right")
    return table[np.where(np.append(spans.start + shift, 0)[rows] <= word_starts, rows, -1)]


def _on_one_line(words: Words) -> np.ndarray:
    """Return the words' starts and ends, as (2, words), moved so that they rise from record to record."""
    return words.ranges.T + row_of_each(words.record_bounds) * _RECORD_STRIDE
