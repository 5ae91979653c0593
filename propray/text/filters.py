"""Which units of unlabelled text are not worth tagging."""

import regex

from propray.recipe.data import Clean
from propray.recipe.values import Unit

_LONGEST_SENTENCE = 2000
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
# What decoding with the wrong encoding, or reading a binary file as text, leaves behind.
_GARBLED = regex.compile(r"[\x00-\x08\ufffd]")


def drop_reason(text: str, unit: Unit, clean: Clean) -> str | None:
    """`too_short`, `too_long` or `junk`, if the unit is."""
    longest = clean.max_characters
    if longest == "auto":
        longest = _LONGEST_SENTENCE if unit == "sentence" else len(text)
    if len(text) < clean.min_characters:
        return "too_short"
    if len(text) > longest:
        return "too_long"
    letters, visible = len(_NOT_LETTERS.sub("", text)), sum(map(len, text.split()))
    if clean.min_letters and (letters < clean.min_letters * visible or _GARBLED.search(text)):
        return "junk"
    return None
