"""Between character spans and per-word targets. `nn.crf` gives the numbering of tags."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.records import Span, merge_spans

Labels = Sequence[str | None]
"""The task's labels; `[None]` for untyped spans."""


def to_tags(spans: Sequence[Span], ranges: np.ndarray, labels: Labels) -> np.ndarray:
    """A tag per word. A word that a span touches is inside it, and of nested spans the shorter one wins."""
    if labels[0] is None:
        spans = [Span(span.start, span.end) for span in spans]
    merged = sorted(merge_spans(spans), key=lambda span: span.start - span.end)
    owners = np.full(len(ranges), -1)
    for index, span in enumerate(merged):
        owners[_words_in(span.start, span.end, ranges)] = index
    # The last entry serves the owner -1.
    begins = np.array([*(1 + 2 * labels.index(span.label) for span in merged), 0], np.int32)
    continues = (owners >= 0) & (np.diff(owners, prepend=-1) == 0)
    return begins[owners] + continues


def to_runs(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first word, the word after the last, and the label's index of each span in legal tags."""
    firsts = np.flatnonzero(tags % 2 == 1)
    breaks = np.append(np.flatnonzero((tags == 0) | (tags % 2 == 1)), len(tags))
    return firsts, breaks[np.searchsorted(breaks, firsts, side="right")], tags[firsts] // 2


def to_marginals(probs: np.ndarray, ranges: np.ndarray, labels: Labels) -> list[dict[str, Any]]:
    """Soft labels as a span per word: `score` is P(in any span), and `probs` divides it among labels."""
    return [
        {"start": start, "end": end, "score": 1 - row[0]}
        | ({} if labels[0] is None else {"probs": dict(zip(labels, row[1:], strict=True))})
        for (start, end), row in zip(ranges.tolist(), probs.tolist(), strict=True)
    ]


def from_marginals(marginals: Sequence[Mapping[str, Any]], ranges: np.ndarray, labels: Labels) -> np.ndarray:
    """(words, 1 + labels). Each word takes the soft label of the range in which it starts, if any."""
    table = np.zeros((len(marginals) + 1, 1 + len(labels)), np.float32)
    for row, span in zip(table, marginals, strict=False):
        row[1:] = span["score"] if labels[0] is None else [span["probs"].get(label, 0) for label in labels]
    table[:, 0] = np.maximum(0, 1 - table[:, 1:].sum(1))
    starts = np.array([*(span["start"] for span in marginals), 0])
    rows = np.searchsorted([span["end"] for span in marginals], ranges[:, 0], side="right")
    return table[np.where(starts[rows] <= ranges[:, 0], rows, len(marginals))]


def _words_in(start: int, end: int, ranges: np.ndarray) -> slice:
    return slice(np.searchsorted(ranges[:, 1], start, side="right"), np.searchsorted(ranges[:, 0], end))
