"""Spells out the patterns of `text.units` for Python's own `re`, which knows no Unicode properties.

An export then needs no `regex` package, and cuts words alike under any Python's version of Unicode.
"""

import functools
import re
import sys

import numpy as np
import regex

from propray.tasks.tagging.decoding import PUNCTUATION_TESTS
from propray.text import units


@functools.cache
def unit_patterns() -> dict[str, str]:
    """Return the patterns of a word, of a text without its blank edges, of a line and of a blank line."""
    visible = _spelled_out(f"[^{units.INVISIBLE}]")
    return {
        "word": f"{_spelled_out(units.WORD_CHARACTER)}+|(?={visible}){_grapheme_cluster()}",
        "visible": f"(?s){visible}(?:.*{visible})?",
        "line": units.LINE.pattern,
        "blank_line": units.BLANK_LINE.pattern.replace(
            units.SPACE_IN_LINE, _spelled_out(units.SPACE_IN_LINE)
        ),
    }


@functools.cache
def punctuation_characters(kind: str) -> str:
    """Return the characters that spans take in, for this value of the operating point's `punctuation`."""
    return "".join(filter(PUNCTUATION_TESTS[kind], _all_characters())) if kind in PUNCTUATION_TESTS else ""


def _grapheme_cluster() -> str:
    r"""Return what `\X` matches at a visible character, by the rules of Unicode's annex 29."""
    prepend, lead, vowel, lv, lvt, trail, flag, extend = (
        _spelled_out(rf"\p{{GCB={name}}}")
        for name in ("Prepend", "L", "V", "LV", "LVT", "T", "Regional_Indicator", "Extend")
    )
    consonant, linker, filler = (
        _spelled_out(rf"\p{{InCB={name}}}") for name in ("Consonant", "Linker", "Extend")
    )
    picture, control = _spelled_out(r"\p{Extended_Pictographic}"), _spelled_out(r"[\p{GCB=Control}\r\n]")
    cores = (
        f"{lead}*(?:{vowel}+|{lv}{vowel}*|{lvt}){trail}*|{lead}+|{trail}+",
        f"{flag}{{2}}",
        f"{picture}(?:{extend}*\u200d{picture})*",
        f"{consonant}(?:{filler}*(?:{linker}{filler}*)+{consonant})+",
        f"(?!{control}).",
    )
    marks = _spelled_out(r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]")
    return f"(?:{prepend}*(?:{'|'.join(cores)}){marks}*|{control})"


def _spelled_out(character_class: str) -> str:
    """Return a class of plain ranges that holds the same characters."""
    runs = (match[0] for match in regex.finditer(f"(?:{character_class})+", _all_characters(), regex.V1))
    return "[" + "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in runs) + "]"


@functools.cache
def _all_characters() -> str:
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
