"""Decides which units of unlabelled text are not worth tagging."""

import regex

from propray.recipe.data import Clean
from propray.recipe.values import Unit

_MAX_SENTENCE_CHARACTERS = 2000
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
# These characters come from decoding with the wrong encoding, or from reading a binary file as text.
_GARBLED = regex.compile(r"[\x00-\x08\ufffd]")


def drop_reason(text: str, unit: Unit, clean: Clean) -> str | None:
    """Return why the text should be dropped (`too_short`, `too_long` or `junk`), or None to keep it."""
    max_characters = clean.max_characters
    if max_characters == "auto":
        max_characters = _MAX_SENTENCE_CHARACTERS if unit == "sentence" else len(text)
    if len(text) < clean.min_characters:
        return "too_short"
    if len(text) > max_characters:
        return "too_long"
    letters, visible = len(_NOT_LETTERS.sub("", text)), sum(map(len, text.split()))
    if clean.min_letters and (letters < clean.min_letters * visible or _GARBLED.search(text)):
        return "junk"
    return None
