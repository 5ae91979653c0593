"""Cuts a text into the stretches that a page shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Piece = tuple[str, Mapping[str, Any] | None]
"""Some text, and the span that it is, if any."""


def excerpt(text: str, spans: Sequence[Mapping[str, Any]], context: int) -> list[Piece]:
    """`context` characters on each side of the first span's start. Of overlapping spans, the first shows."""
    return list(_pieces(text, sorted(spans, key=lambda span: span["start"]), context))


def _pieces(text: str, spans: Sequence[Mapping[str, Any]], context: int) -> Iterator[Piece]:
    middle = spans[0]["start"] if spans else context
    position, stop = max(0, middle - context), min(len(text), middle + context)
    yield "…" * (position > 0), None
    for span in spans:
        if position <= span["start"] < stop:
            yield text[position : span["start"]], None
            position = min(span["end"], stop)
            yield text[span["start"] : position], span
    yield text[position:stop] + "…" * (stop < len(text)), None
