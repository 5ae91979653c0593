"""Reads spans and checks their offsets against the text."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from propray.errors import DataError
from propray.recipe.schema import Offsets
from propray.records import Span

_SHAPE = 'Write spans as [{"start": 0, "end": 5, "label": "X"}]; the label is optional.'
_UTF16 = "pass --offsets utf16, or set offsets: utf16 beside the path in a recipe"


def parse_spans(value: Any, text: str, offsets: Offsets | None) -> list[Span] | None:
    """Spans in code points, from a list of objects or `[start, end, label]` lists, or from its JSON."""
    try:
        if isinstance(value, str):
            value = json.loads(value) if value.strip() else None
        if value is None:
            return None
        if not isinstance(value, list):
            raise TypeError
        spans = [_span(item) for item in value]
    except (KeyError, TypeError, ValueError):
        raise DataError(f"cannot read the spans {str(value)[:80]}. {_SHAPE}") from None

    has_astral = bool(spans) and len(text.encode("utf-16-le")) != 2 * len(text)
    converted = _from_utf16(spans, text) if has_astral else spans
    if offsets == "utf16":
        if converted is None:
            raise DataError(
                "a span starts or ends inside a character or past the text, counting UTF-16 units."
            )
        spans = converted
    for span in spans:
        hint = f"The file may count UTF-16 units; if so, {_UTF16}." if has_astral and not offsets else None
        check_span(span, text, hint)
    if has_astral and not offsets and converted and _ragged(converted, text) == 0 < _ragged(spans, text):
        ours, theirs = next(pair for pair in zip(spans, converted, strict=True) if _ragged(pair[:1], text))
        raise DataError(
            f"span {ours.start}-{ours.end} is {text[ours.start : ours.end][:60]!r} in code points but "
            f"{text[theirs.start : theirs.end][:60]!r} in UTF-16 units. If the second is meant, {_UTF16}; "
            "if the first, give codepoints instead."
        )
    return spans


def check_span(span: Span, text: str | None, hint: str | None = None) -> None:
    name = f"span {span.start}-{span.end}"
    if not 0 <= span.start < span.end:
        raise DataError(f"{name} holds no text. Offsets start at 0, and the end comes after the start.")
    if text is not None and span.end > len(text):
        hint = hint or "Offsets count characters from 0 and exclude the end; correct or remove the span."
        raise DataError(f"{name} ends past the text ({len(text)} characters).\n{hint}")


def _span(item: Any) -> Span:
    if isinstance(item, list) and len(item) in (2, 3):
        item = dict(zip(("start", "end", "label"), item, strict=False))
    if not isinstance(item, Mapping):
        raise TypeError
    item = {key.lower(): value for key, value in item.items()}
    start, end = float(item["start"]), float(item["end"])
    if not (start.is_integer() and end.is_integer()):
        raise ValueError
    label, score, probs = item.get("label"), item.get("score"), item.get("probs")
    if isinstance(label, list | dict):
        raise TypeError
    return Span(
        int(start),
        int(end),
        None if label in (None, "") else str(label),
        None if score is None else float(score),
        None if probs is None else {name: float(p) for name, p in dict(probs).items()},
    )


def _from_utf16(spans: list[Span], text: str) -> list[Span] | None:
    """None when an offset is no character boundary in UTF-16."""
    units = accumulate((1 + (ord(character) > 0xFFFF) for character in text), initial=0)
    index = {unit: position for position, unit in enumerate(units)}
    if any(span.start not in index or span.end not in index for span in spans):
        return None
    return [replace(span, start=index[span.start], end=index[span.end]) for span in spans]


def _ragged(spans: list[Span] | tuple[Span, ...], text: str) -> int:
    """How many spans cut a word or have white space at an edge."""

    def cuts(position: int) -> bool:
        return 0 < position < len(text) and text[position - 1 : position + 1].isalnum()

    return sum(
        cuts(span.start) or cuts(span.end) or text[span.start].isspace() or text[span.end - 1].isspace()
        for span in spans
    )
