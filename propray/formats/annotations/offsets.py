"""Reads spans and checks their offsets against the text."""

import functools
import re
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, groupby
from typing import Any

from propray.errors import DataError
from propray.formats.annotations.token_tags import UNSPACED_CHARACTER, token_ranges
from propray.formats.literals import parse_literal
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
    "utf16-lf": "UTF-16 units that take CRLF as one",
}
OFFSETS_HINT = "pass --offsets {0}, or set offsets: {0} beside the path in a recipe"


def parse_spans(
    value: Any,
    text: str,
    offsets: Offsets | None,
    default_unit: Offsets = "codepoints",
    tokens: Sequence[str] | None = None,
    notes: list[str] | None = None,
) -> list[Span] | None:
    """Parse a list of objects, of `[start, end, label]` lists or of characters into spans in code points.

    Where spans quote their text, the quotes decide which unit the offsets count. Otherwise `offsets` does, or
    else `default_unit`. In that last case, it is an error if another unit fits the word boundaries better.
    Ambiguities that are no errors are added to `notes`.
    """
    notes = [] if notes is None else notes
    try:
        if isinstance(value, str):
            value = parse_literal(value) if value.strip() else None
        if value is None:
            return None
        if isinstance(value, dict) and "start" in value:
            value = [dict(zip(value, items, strict=True)) for items in zip(*value.values(), strict=True)]
        if not isinstance(value, list):
            raise TypeError
        if value and all(type(item) is int for item in value):
            value = _runs(value)
        spans = [_parse_span(item) for item in value]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DataError(f"cannot read the spans {str(value)[:80]}. {_SPAN_FORMAT_HINT}") from None
    for span in spans:
        check_span(span, None)
    unit = offsets or default_unit
    quotes = [item.get("text") if isinstance(item, Mapping) else None for item in value]
    if any(isinstance(quote, str) and quote for quote in quotes):
        return _align_to_quotes(spans, quotes, text, unit, tokens, notes)
    if unit == "tokens":
        if (converted := _from_tokens(spans, text, tokens)) is None:
            raise DataError(
                "a span ends past the last token. Tokens are counted from 0, and the end is excluded. "
                f"If the offsets count characters, {OFFSETS_HINT.format('codepoints')}."
            )
        return converted
    if offsets in ("utf16", "lf"):
        single, both = (_to_code_points(spans, text, kinds) for kinds in (offsets, "utf16-lf"))
        # A tool that counts UTF-16 units does so whatever it makes of line ends.
        is_usual = offsets == "lf" and default_unit == "utf16"
        if both and both != single:
            misfits = _count_misaligned(both, text) - (_count_misaligned(single, text) if single else 0)
            if is_usual and (misfits <= 0 or not single):
                return both
            if misfits < 0:
                notes.append(
                    f"another count fits the words better; to use it, {OFFSETS_HINT.format('utf16-lf')}"
                )
    return _convert_and_compare(spans, text, unit, is_stated=bool(offsets), notes=notes)


def _runs(positions: list[int]) -> list[list[int]]:
    """Return the start and end of each run of characters. Numbers without a run are more likely edges."""
    groups = groupby(enumerate(sorted(set(positions))), lambda pair: pair[1] - pair[0])
    runs = [[position for _, position in group] for _, group in groups]
    if len(runs) == len(positions) > 1:
        raise ValueError
    return [[run[0], run[-1] + 1] for run in runs]


def _convert_and_compare(
    spans: list[Span], text: str, unit: Offsets, is_stated: bool, notes: list[str]
) -> list[Span]:
    """Convert the spans from `unit`. Unless the user stated that unit, check that no other fits better."""
    converted = _to_code_points(spans, text, unit)
    alternatives = {
        other_unit: alternative
        for other_unit in _UNIT_NAMES
        if not is_stated
        and (alternative := _to_code_points(spans, text, other_unit)) != converted
        and alternative
    }
    if converted is None:
        hints = [
            f"The file may count {_UNIT_NAMES[other_unit]}; if so, {OFFSETS_HINT.format(other_unit)}."
            for other_unit in list(alternatives)[:1]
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
                f"{_UNIT_NAMES[other_unit]}. If the second is meant, {OFFSETS_HINT.format(other_unit)}; "
                f"if the first, give {unit} instead."
            )
    # Without spaces, a span that is off by a few characters fits the words as well as the right one.
    if any(
        span.score is None and UNSPACED_CHARACTER.search(text, span.start, span.end) for span in converted
    ):
        for other_unit, other_spans in alternatives.items():
            if _count_misaligned(other_spans, text) <= _count_misaligned(converted, text):
                notes.append(
                    f"the offsets are read as {_UNIT_NAMES[unit]}, which text without spaces cannot confirm; "
                    f"if the spans are shifted, {OFFSETS_HINT.format(other_unit)}, and if not, give {unit}"
                )
                break
    return converted


def _align_to_quotes(
    spans: list[Span],
    quotes: list[Any],
    text: str,
    preferred_unit: Offsets,
    tokens: Sequence[str] | None,
    notes: list[str],
) -> list[Span]:
    """Convert the spans to code points, with whichever way of counting makes them cover their quotes."""

    def fits(span: Span, quote: Any) -> bool:
        # Label Studio quotes a line break as a backslash and an n.
        covered = text[span.start : span.end]
        versions = (covered, quote or covered)
        return len({"".join(re.sub(r"\\[rn]", " ", str(version)).split()) for version in versions}) == 1

    def widens(span: Span, quote: Any) -> bool:
        # A tool that extends a selection to whole words may go on quoting the selection.
        before, found, after = text[span.start : span.end].partition(str(quote).strip() or "\0")
        is_widened = found and not re.search(r"\s", before + after) and not _count_misaligned([span], text)
        return bool(is_widened) or fits(span, quote)

    subsets = (subset for count in range(4) for subset in combinations(("utf16", "lf", "mark"), count))
    counts = [preferred_unit, *("-".join(subset) for subset in subsets)]
    options = [converted for kinds in counts if (converted := _to_code_points(spans, text, kinds))]
    fitting = (option for option in options if all(map(fits, option, quotes)))
    # A count that is off by one can match too, if it only trades a space at the edge for another.
    if best := min(fitting, key=lambda option: _count_misaligned(option, text), default=None):
        return best
    with suppress(DataError):
        if (by_token := _from_tokens(spans, text, tokens)) and all(map(fits, by_token, quotes)):
            return by_token
    if widened := next((option for option in options if all(map(widens, option, quotes))), None):
        notes.append("a span's offsets cover whole words and its quote only a part, so the offsets are read")
        return widened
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


def _from_tokens(spans: list[Span], text: str, tokens: Sequence[str] | None) -> list[Span] | None:
    """Convert spans that count tokens, or else the words between spaces. Return None if one has no text."""
    ranges = token_ranges(tokens or text.split(), text) if spans else []
    if any(span.end > len(ranges) or ranges[span.start][0] == ranges[span.end - 1][1] for span in spans):
        return None
    return [replace(span, start=ranges[span.start][0], end=ranges[span.end - 1][1]) for span in spans]


def count_inside_tokens(spans: Sequence[Span], text: str, tokens: Sequence[str] | None) -> int:
    """Count the spans that do not start and end with a token, or without tokens with a word."""
    with suppress(DataError):
        if tokens:
            starts, ends = map(set, zip(*token_ranges(tokens, text), strict=True))
            return sum(span.start not in starts or span.end not in ends for span in spans)
    return _count_misaligned(spans, text)


def _to_code_points(spans: list[Span], text: str, kinds: str) -> list[Span] | None:
    """Convert the spans to code points, or return None if an offset is not at a character's edge.

    `kinds` names how the offsets were counted: `utf16` in UTF-16 units, `lf` with CRLF as one character, and
    `mark` without a leading byte-order mark.
    """
    positions = _positions_by_offset(text, kinds) if spans else None
    if positions is None:
        return spans if all(span.end <= len(text) for span in spans) else None
    if any(
        span.end >= len(positions) or min(positions[span.start], positions[span.end]) < 0 for span in spans
    ):
        return None
    return [replace(span, start=positions[span.start], end=positions[span.end]) for span in spans]


@functools.lru_cache(16)
def _positions_by_offset(text: str, kinds: str) -> Sequence[int] | None:
    """Return the code point at each offset, or -1 inside a character. It is None if the two are the same.

    It is cached since brat's spans are converted one by one, in each way of counting.
    """
    utf16 = "utf16" in kinds and len(text.encode("utf-16-le")) != 2 * len(text)
    lf, mark = "lf" in kinds and "\r\n" in text, "mark" in kinds and text.startswith("\ufeff")
    if not (utf16 or lf or mark):
        return None
    positions = array("i")
    for position in range(1 if mark else 0, len(text) + 1):
        if not (lf and position and text.startswith("\r\n", position - 1)):
            positions.append(position)
        if utf16 and text[position : position + 1] > "\uffff":
            positions.append(-1)
    return positions


def _count_misaligned(spans: Sequence[Span], text: str) -> int:
    """Count the spans that cut a word or have white space at an edge."""

    def cuts(position: int) -> bool:
        pair = text[max(0, position - 1) : position + 1]
        return len(pair) == 2 and pair.isalnum() and not UNSPACED_CHARACTER.search(pair)

    return sum(
        cuts(span.start) or cuts(span.end) or text[span.start].isspace() or text[span.end - 1].isspace()
        for span in spans
    )
