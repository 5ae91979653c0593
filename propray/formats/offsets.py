"""Reads spans and checks their offsets against the text."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

from propray.errors import DataError
from propray.recipe.values import Offsets
from propray.records import Span

UNTYPED = "_span"
"""Stands for no label, in formats whose spans must have one."""
_LABEL_KEYS = ("label", "type", "entity_group", "entity", "entity_type", "category", "tag")
SPAN_KEYS = {
    *_LABEL_KEYS,
    *[
        "start",
        "end",
        "text",
        "score",
        "probs",
        "id",
        "user",
        "start_offset",
        "end_offset",
        "token_start",
        "token_end",
    ],
}
"""Those that are read, or that say nothing more."""
_SHAPE = 'Write spans as [{"start": 0, "end": 5, "label": "X"}]; the label is optional.'
_COUNTINGS: dict[Offsets, str] = {
    "codepoints": "code points",
    "utf16": "UTF-16 units",
    "lf": "a count that takes CRLF as one",
}
_REMEDY = "pass --offsets {0}, or set offsets: {0} beside the path in a recipe"


def parse_spans(
    value: Any, text: str, offsets: Offsets | None, usual: Offsets = "codepoints"
) -> list[Span] | None:
    """Spans in code points, from a list of objects or `[start, end, label]` lists, or from its JSON.

    Where spans quote their text, that settles what the offsets count. Otherwise `offsets` does, or else
    `usual`, unless another count fits the words better.
    """
    try:
        if isinstance(value, str):
            value = json.loads(value) if value.strip() else None
        if value is None:
            return None
        if isinstance(value, dict) and "start" in value:
            value = [dict(zip(value, items, strict=True)) for items in zip(*value.values(), strict=True)]
        if not isinstance(value, list):
            raise TypeError
        spans = [_span(item) for item in value]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DataError(f"cannot read the spans {str(value)[:80]}. {_SHAPE}") from None
    for span in spans:
        check_span(span, None)
    quotes = [item.get("text") if isinstance(item, Mapping) else None for item in value]
    if any(isinstance(quote, str) and quote for quote in quotes):
        return _by_quotes(spans, quotes, text, offsets or usual)

    counting = offsets or usual
    ours = _counted(spans, text, {counting})
    others = {
        own: found
        for own in _COUNTINGS
        if not offsets and (found := _counted(spans, text, {own})) != ours and found
    }
    if ours is None:
        hints = [f"The file may count {_COUNTINGS[own]}; if so, {_REMEDY.format(own)}." for own in others]
        for span in spans if counting == "codepoints" else ():
            check_span(span, text, hints[0] if hints else None)
        raise DataError(
            " ".join(
                [
                    f"a span starts or ends inside a character or past the text, in {_COUNTINGS[counting]}.",
                    *hints,
                ]
            )
        )
    for own, theirs in others.items():
        if _ragged(theirs, text) == 0 < _ragged(ours, text):
            given, left, right = next(
                three for three in zip(spans, ours, theirs, strict=True) if _ragged(three[1:2], text)
            )
            raise DataError(
                f"span {given.start}-{given.end} is {text[left.start : left.end][:60]!r} in "
                f"{_COUNTINGS[counting]} but {text[right.start : right.end][:60]!r} in {_COUNTINGS[own]}. "
                f"If the second is meant, {_REMEDY.format(own)}; if the first, give {counting} instead."
            )
    return ours


def _by_quotes(spans: list[Span], quotes: list[Any], text: str, first: Offsets) -> list[Span]:
    def fits(span: Span, quote: Any) -> bool:
        # Label Studio quotes a line break as a backslash and an n.
        both = (text[span.start : span.end], quote or text[span.start : span.end])
        return len({"".join(re.sub(r"\\[rn]", " ", str(own)).split()) for own in both}) == 1

    kinds = ("utf16", "lf", "mark")
    candidates: list[set[str]] = [
        {first},
        *(set(own) for count in range(4) for own in combinations(kinds, count)),
    ]
    fitting = (
        found for own in candidates if (found := _counted(spans, text, own)) and all(map(fits, found, quotes))
    )
    # A count that is off by one can match too, if it only trades a space at the edge for another.
    if found := min(fitting, key=lambda own: _ragged(own, text), default=None):
        return found
    for span in spans:
        check_span(span, text)
    span, quote = next(pair for pair in zip(spans, quotes, strict=True) if not fits(*pair))
    raise DataError(
        f"span {span.start}-{span.end} is {text[span.start : span.end][:60]!r}, but the file says "
        f"{quote!r:.60}. The text may have been edited since; correct the one or the other."
    )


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
    label, score, probs = (
        next((item[key] for key in _LABEL_KEYS if key in item), None),
        item.get("score"),
        item.get("probs"),
    )
    if isinstance(label, list | dict):
        raise TypeError
    return Span(
        int(start),
        int(end),
        None if label in (None, "", UNTYPED) else str(label),
        None if score is None else float(score),
        None if probs is None else {name: float(p) for name, p in dict(probs).items()},
    )


def _counted(spans: list[Span], text: str, kinds: Collection[str]) -> list[Span] | None:
    """The spans in code points, or None if an offset is no character's edge. `mark` skips a BOM."""
    utf16 = "utf16" in kinds and len(text.encode("utf-16-le")) != 2 * len(text)
    lf, mark = "lf" in kinds and "\r\n" in text, "mark" in kinds and text.startswith("\ufeff")
    if not (spans and (utf16 or lf or mark)):
        return spans if all(span.end <= len(text) for span in spans) else None
    index: dict[int, int] = {}
    count = 0
    for position in range(mark, len(text) + 1):
        index.setdefault(count, position)
        count += (
            1
            + (utf16 and text[position : position + 1] > "\uffff")
            - (lf and text.startswith("\r\n", position))
        )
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
