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
"""The placeholder for no label, in formats whose spans must have one."""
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
"""The keys of a span that are read, or that can be ignored without losing information."""
_SPAN_FORMAT_HINT = 'Write spans as [{"start": 0, "end": 5, "label": "X"}]; the label is optional.'
_UNIT_NAMES: dict[Offsets, str] = {
    "codepoints": "code points",
    "utf16": "UTF-16 units",
    "lf": "a count that takes CRLF as one",
}
_OFFSETS_HINT = "pass --offsets {0}, or set offsets: {0} beside the path in a recipe"


def parse_spans(
    value: Any, text: str, offsets: Offsets | None, default_unit: Offsets = "codepoints"
) -> list[Span] | None:
    """Parse a list of objects or of `[start, end, label]` lists, or its JSON, into spans in code points.

    Where spans quote their text, the quotes decide which unit the offsets count. Otherwise `offsets` does, or
    else `default_unit`. In that last case, it is an error if another unit fits the word boundaries better.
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
        spans = [_parse_span(item) for item in value]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DataError(f"cannot read the spans {str(value)[:80]}. {_SPAN_FORMAT_HINT}") from None
    for span in spans:
        check_span(span, None)
    quotes = [item.get("text") if isinstance(item, Mapping) else None for item in value]
    if any(isinstance(quote, str) and quote for quote in quotes):
        return _align_to_quotes(spans, quotes, text, offsets or default_unit)

    unit = offsets or default_unit
    converted = _to_code_points(spans, text, {unit})
    alternatives = {
        other_unit: alternative
        for other_unit in _UNIT_NAMES
        if not offsets
        and (alternative := _to_code_points(spans, text, {other_unit})) != converted
        and alternative
    }
    if converted is None:
        hints = [
            f"The file may count {_UNIT_NAMES[other_unit]}; if so, {_OFFSETS_HINT.format(other_unit)}."
            for other_unit in alternatives
        ]
        if unit == "codepoints":
            for span in spans:
                check_span(span, text, hints[0] if hints else None)
        problem = f"a span starts or ends inside a character or past the text, in {_UNIT_NAMES[unit]}."
        raise DataError(" ".join([problem, *hints]))
    for other_unit, other_spans in alternatives.items():
        if _count_misaligned(other_spans, text) == 0 < _count_misaligned(converted, text):
            raw, misaligned, aligned = next(
                versions
                for versions in zip(spans, converted, other_spans, strict=True)
                if _count_misaligned(versions[1:2], text)
            )
            raise DataError(
                f"span {raw.start}-{raw.end} is {text[misaligned.start : misaligned.end][:60]!r} in "
                f"{_UNIT_NAMES[unit]} but {text[aligned.start : aligned.end][:60]!r} in "
                f"{_UNIT_NAMES[other_unit]}. If the second is meant, {_OFFSETS_HINT.format(other_unit)}; "
                f"if the first, give {unit} instead."
            )
    return converted


def _align_to_quotes(spans: list[Span], quotes: list[Any], text: str, preferred_unit: Offsets) -> list[Span]:
    """Convert the spans to code points, with whichever way of counting makes them cover their quotes."""

    def fits(span: Span, quote: Any) -> bool:
        # Label Studio quotes a line break as a backslash and an n.
        covered = text[span.start : span.end]
        versions = (covered, quote or covered)
        return len({"".join(re.sub(r"\\[rn]", " ", str(version)).split()) for version in versions}) == 1

    kinds = ("utf16", "lf", "mark")
    candidates: list[set[str]] = [
        {preferred_unit},
        *(set(subset) for count in range(4) for subset in combinations(kinds, count)),
    ]
    fitting = (
        converted
        for candidate in candidates
        if (converted := _to_code_points(spans, text, candidate)) and all(map(fits, converted, quotes))
    )
    # A count that is off by one can match too, if it only trades a space at the edge for another.
    if best := min(fitting, key=lambda option: _count_misaligned(option, text), default=None):
        return best
    for span in spans:
        check_span(span, text)
    span, quote = next(pair for pair in zip(spans, quotes, strict=True) if not fits(*pair))
    raise DataError(
        f"span {span.start}-{span.end} is {text[span.start : span.end][:60]!r}, but the file says "
        f"{quote!r:.60}. The text may have been edited since; correct the one or the other."
    )


def check_span(span: Span, text: str | None, hint: str | None = None) -> None:
    """Raise `DataError` if the span is empty, starts below 0, or ends past `text`, unless that is None."""
    name = f"span {span.start}-{span.end}"
    if not 0 <= span.start < span.end:
        raise DataError(f"{name} holds no text. Offsets start at 0, and the end comes after the start.")
    if text is not None and span.end > len(text):
        hint = hint or "Offsets count characters from 0 and exclude the end; correct or remove the span."
        raise DataError(f"{name} ends past the text ({len(text)} characters).\n{hint}")


def _parse_span(item: Any) -> Span:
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


def _to_code_points(spans: list[Span], text: str, kinds: Collection[str]) -> list[Span] | None:
    """Convert the spans to code points, or return None if an offset is not at a character's edge.

    `kinds` says how the offsets were counted: `utf16` in UTF-16 units, `lf` with CRLF as one character, and
    `mark` without a leading byte-order mark.
    """
    utf16 = "utf16" in kinds and len(text.encode("utf-16-le")) != 2 * len(text)
    lf, mark = "lf" in kinds and "\r\n" in text, "mark" in kinds and text.startswith("\ufeff")
    if not (spans and (utf16 or lf or mark)):
        return spans if all(span.end <= len(text) for span in spans) else None
    position_of: dict[int, int] = {}
    offset = 0
    for position in range(1 if mark else 0, len(text) + 1):
        position_of.setdefault(offset, position)
        if utf16 and text[position : position + 1] > "\uffff":
            offset += 2
        elif not (lf and text.startswith("\r\n", position)):
            offset += 1
    if any(span.start not in position_of or span.end not in position_of for span in spans):
        return None
    return [replace(span, start=position_of[span.start], end=position_of[span.end]) for span in spans]


def _count_misaligned(spans: list[Span] | tuple[Span, ...], text: str) -> int:
    """Count the spans that cut a word or have white space at an edge."""

    def cuts(position: int) -> bool:
        return 0 < position < len(text) and text[position - 1 : position + 1].isalnum()

    return sum(
        cuts(span.start) or cuts(span.end) or text[span.start].isspace() or text[span.end - 1].isspace()
        for span in spans
    )
