"""Converts between character spans and per-word targets. `nn.crf` gives the numbering of tags."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.records import Span, merge_spans
from propray.text.hashing import stable_hash

Labels = Sequence[str | None]
"""The task's labels, or `[None]` for untyped spans."""


def to_tags(spans: Sequence[Span], ranges: np.ndarray, labels: Labels, overlaps: str) -> np.ndarray:
    """Return each word's tags, as (words, layers). A word that a span touches is inside it."""
    if labels[0] is None:
        spans = [Span(span.start, span.end) for span in spans]
    merged = merge_spans(spans)
    if overlaps == "keep":
        layers = [
            _paint_word_tags([span for span in merged if span.label == label], ranges, [label])
            for label in labels
        ]
        return np.stack(layers, 1)
    if overlaps == "random":
        # The order comes from a hash, so that every worker and every resumed run gets the same one.
        ordered = sorted(merged, key=lambda span: stable_hash(repr(span), 0, "overlap"))
    else:
        # The longest span comes first, so that shorter ones overwrite it.
        ordered = sorted(merged, key=lambda span: span.start - span.end)
    return _paint_word_tags(ordered, ranges, labels)[:, None]


def _paint_word_tags(merged: Sequence[Span], ranges: np.ndarray, labels: Labels) -> np.ndarray:
    """Return one tag per word. Later spans overwrite earlier ones."""
    span_of_word = np.full(len(ranges), -1)
    for index, span in enumerate(merged):
        span_of_word[_words_in(span.start, span.end, ranges)] = index
    # Words outside every span have the index -1, which picks the O at the end.
    begin_tags = np.array([*(1 + 2 * labels.index(span.label) for span in merged), 0], np.int32)
    continues = (span_of_word >= 0) & (np.diff(span_of_word, prepend=-1) == 0)
    return begin_tags[span_of_word] + continues


def to_runs(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first word, the word after the last, and the label's index of each span in legal tags."""
    firsts = np.flatnonzero(tags % 2 == 1)
    breaks = np.append(np.flatnonzero((tags == 0) | (tags % 2 == 1)), len(tags))
    return firsts, breaks[np.searchsorted(breaks, firsts, side="right")], tags[firsts] // 2


def to_marginals(marginals: np.ndarray, ranges: np.ndarray, labels: Labels) -> list[dict[str, Any]]:
    """Return soft labels as one span per word.

    Its `score` is the probability of lying in any span, and `probs` has the probability of each label.
    """
    probs = np.hstack(
        [marginals[:, :, 0].prod(1, keepdims=True), marginals[:, :, 1:].reshape(-1, len(labels))]
    )
    return [
        {"start": start, "end": end, "score": 1 - row[0]}
        | ({} if labels[0] is None else {"probs": dict(zip(labels, row[1:], strict=True))})
        for (start, end), row in zip(ranges.tolist(), probs.tolist(), strict=True)
    ]


def from_marginals(
    marginals: Sequence[Mapping[str, Any]], ranges: np.ndarray, labels: Labels, layers: int
) -> np.ndarray:
    """Return soft targets, as (words, layers, classes), from the spans that `to_marginals` made.

    Each word takes the soft label of the range in which it starts, if there is one.
    """
    inside = np.zeros((len(marginals) + 1, len(labels)), np.float32)
    for row, span in zip(inside, marginals, strict=False):
        row[:] = span["score"] if labels[0] is None else [span["probs"].get(label, 0) for label in labels]
    layered = inside.reshape(len(inside), layers, -1)
    total = layered.sum(2, keepdims=True)
    # A teacher with a sequence per label can give a word more than 1 in all.
    table = np.concatenate([np.maximum(0, 1 - total), layered / np.maximum(1, total)], 2)
    starts = np.array([*(span["start"] for span in marginals), 0])
    rows = np.searchsorted([span["end"] for span in marginals], ranges[:, 0], side="right")
    return table[np.where(starts[rows] <= ranges[:, 0], rows, len(marginals))]


def _words_in(start: int, end: int, ranges: np.ndarray) -> slice:
    return slice(np.searchsorted(ranges[:, 1], start, side="right"), np.searchsorted(ranges[:, 0], end))
