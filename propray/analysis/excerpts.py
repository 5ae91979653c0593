"""Cuts an excerpt of a text into the plain and highlighted pieces that a page shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Piece = tuple[str, Mapping[str, Any] | None]
"""A stretch of text and the span that it belongs to, or None if it lies outside all spans."""


def excerpt(text: str, spans: Sequence[Mapping[str, Any]], context: int) -> list[Piece]:
    """Return the pieces within `context` characters on each side of the first span's start.

    Where spans overlap, only the first is shown.
    """
    return list(_pieces(text, sorted(spans, key=lambda span: span["start"]), context))


def _pieces(text: str, spans: Sequence[Mapping[str, Any]], context: int) -> Iterator[Piece]:
    middle = spans[0]["start"] if spans else context
    position, stop = max(0, middle - context), min(len(text), middle + context)
    yield ("…" if position > 0 else ""), None
    for span in spans:
        if position <= span["start"] < stop:
            yield text[position : span["start"]], None
            position = min(span["end"], stop)
            yield text[span["start"] : position], span
    yield text[position:stop] + ("…" if stop < len(text) else ""), None
