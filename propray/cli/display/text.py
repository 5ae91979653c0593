"""Formats tables, durations and scores as plain text."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out a table with its first column aligned left and the others aligned right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in lines
    )


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds else "-"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def points(score: float | None, sign: str = "") -> str:
    """Format a score from 0 to 1 in percentage points. `sign` is a format sign, such as "+"."""
    return "-" if score is None else f"{100 * score:{sign}.2f}"


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)
