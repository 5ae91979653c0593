"""Cuts an excerpt of a text into the plain and highlighted pieces that a page shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from propray.records import Span

Piece = tuple[str, Mapping[str, Any] | None]
"""A stretch of text and the span that it belongs to, or None if it lies outside all spans."""


def excerpt(text: str, spans: Sequence[Mapping[str, Any]], context: int) -> list[Piece]:
    """Return the pieces within `context` characters on each side of the first span's start.

    Where spans overlap, only the first is shown.
    """
    middle = min((span["start"] for span in spans), default=context)
    return list(_pieces(text, spans, middle - context, middle + context))


def aligned_excerpts(text: str, versions: Sequence[Sequence[Span]], context: int) -> list[list[Piece]]:
    """Return the same stretch of text once for each version of its spans, so that they can be compared.

    The stretch holds all the spans in full, and `context` characters on each side.
    """
    start = min(span.start for spans in versions for span in spans) - context
    stop = max(span.end for spans in versions for span in spans) + context
    return [list(_pieces(text, [span.to_dict() for span in spans], start, stop)) for spans in versions]


def _pieces(text: str, spans: Sequence[Mapping[str, Any]], start: int, stop: int) -> Iterator[Piece]:
    position, stop = max(0, start), min(len(text), stop)
    yield ("…" if position > 0 else ""), None
    for span in sorted(spans, key=lambda span: span["start"]):
        if position <= span["start"] < stop:
            yield text[position : span["start"]], None
            position = min(span["end"], stop)
            yield text[span["start"] : position], span
    yield text[position:stop] + ("…" if stop < len(text) else ""), None
