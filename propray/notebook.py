"""Draws records and results as HTML for notebooks. Every piece of users' text is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Any

MAX_ROWS = 20
_MAX_CHARACTERS = 2000
_MAX_CELL_CHARACTERS = 200
_TOP_LABELS = 3
_NOT_SHOWN = ("id", "doc_id", "offset", "text", "spans")


def table_html(header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> str:
    """Return a table of plain text."""
    return _table(header, (list(map(escape, row)) for row in rows), caption)


def records_html(rows: Sequence[Mapping[str, Any]], total: int) -> str:
    """Return a table of records, given as dicts, with their spans marked. They are the first of `total`."""
    names = list(dict.fromkeys(name for row in rows for name in row if name not in _NOT_SHOWN))
    cells = (
        [escape(str(row["id"])), _marked_text(row), *(escape(_cell(name, row.get(name))) for name in names)]
        for row in rows
    )
    caption = f"The first {len(rows)} of {total:,} records" if total > len(rows) else ""
    return _table(["id", "text", *names], cells, caption)


def _table(header: Sequence[str], html_rows: Iterable[Sequence[str]], caption: str) -> str:
    style = 'style="text-align: left; white-space: pre-wrap"'
    lines = [
        "".join(f"<th {style}>{escape(str(name))}</th>" for name in header),
        *("".join(f"<td {style}>{cell}</td>" for cell in row) for row in html_rows),
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    # Without these classes, Jupyter typesets any text between two dollar signs as a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>{body}</table>'


def _marked_text(row: Mapping[str, Any]) -> str:
    """Return the text with each span highlighted, and its label where it ends. Spans may overlap."""
    text, spans = row["text"][:_MAX_CHARACTERS], row.get("spans", ())
    spans = [span for span in spans if span["start"] < len(text)]
    edges = {0, len(text), *(min(span[side], len(text)) for span in spans for side in ("start", "end"))}
    pieces = []
    for start, end in pairwise(sorted(edges)):
        piece = escape(text[start:end])
        if covering := [span for span in spans if span["start"] <= start < span["end"]]:
            labels = (span["label"] for span in covering if span["end"] == end and span.get("label"))
            piece = (
                f"<mark>{piece}{''.join(f' <sub><b>{escape(label)}</b></sub>' for label in labels)}</mark>"
            )
        pieces.append(piece)
    return "".join(pieces) + ("…" if len(row["text"]) > len(text) else "")


def _cell(name: str, value: Any) -> str:
    if name == "probs" and value:
        likeliest = sorted(value.items(), key=lambda pair: -pair[1])[:_TOP_LABELS]
        return ", ".join(f"{label} {probability:.2f}" for label, probability in likeliest)
    if name == "labels" and value is not None:
        return ", ".join(value)
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return text[:_MAX_CELL_CHARACTERS] + ("…" if len(text) > _MAX_CELL_CHARACTERS else "")
