"""Converts tokens to a text, and a tag per token to spans: IOB1, IOB2, BILOU, IOBES, BMES or bare labels."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import regex

from propray.errors import DataError
from propray.text.units import UNSPACED, WORD_CHARACTER, Range

TAG = re.compile(r"O|([BIESLUM])(?:[-_](\S.*))?", re.IGNORECASE)
UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_NOT_A_TAG = re.compile(r"-?\d+|[-_]?|.+[-_][BI]")
_TWO_WORD_CHARACTERS = regex.compile(rf"(?:(?!ー){WORD_CHARACTER}){{2}}", regex.V1)


def role_and_label(tag: str) -> tuple[str, str | None]:
    """Split a tag such as `B-PER` into its role B and its label PER. A bare label has the role I."""
    match = TAG.fullmatch(tag)
    return ((match[1] or "O").upper(), match[2]) if match else ("I", tag)


def are_characters(tokens: Sequence[str]) -> bool:
    """Return whether the tokens are a text's characters, rather than words of one letter."""
    return all(len(token) <= 1 for token in tokens) and any(
        not token.strip() or UNSPACED_CHARACTER.match(token) for token in tokens
    )


def joined(tokens: Sequence[str]) -> str:
    """Return the tokens as one sentence, with spaces between them if its script is written so.

    In a sentence that is mostly Chinese, Japanese or the like, only other scripts' words are kept apart.
    """
    if are_characters(tokens):
        return "".join(token or " " for token in tokens)
    spaced = " ".join(tokens)
    if not UNSPACED_CHARACTER.search(spaced):
        return spaced
    words = [token for token in tokens if any(map(str.isalpha, token))]
    if 2 * sum(UNSPACED_CHARACTER.search(word) is not None for word in words) <= len(words):
        return spaced
    return tokens[0] + "".join(
        f" {token}"
        if len(before + token) > 2 and _TWO_WORD_CHARACTERS.match(before[-1:] + token[:1])
        else token
        for before, token in pairwise(tokens)
    )


def token_ranges(tokens: Sequence[str], text: str) -> list[Range]:
    """Return where each token lies in the text. A blank token gets an empty range."""
    ranges, end = [], 0
    for token in tokens:
        token = token if token.strip() else ""
        start = text.find(token, end)
        if start < 0:
            raise DataError(
                f"the token {token!r} is not in the text. Remove the text's column, or give spans."
            )
        end = start + len(token)
        ranges.append((start, end))
    return ranges


def tagged(tokens: Sequence[str], tags: Sequence[str], text: str | None = None) -> dict[str, Any]:
    """Return a row with the `text` and its `spans`. Without a text, the tokens are joined into one.

    An I that continues nothing starts a span, as in IOB1 and in seqeval.
    """
    if len(tokens) != len(tags):
        raise DataError(f"there are {len(tokens)} tokens but {len(tags)} tags. Give one tag per token.")
    for tag in tags:
        if _NOT_A_TAG.fullmatch(tag) and not TAG.fullmatch(tag):
            raise DataError(
                f"{tag!r} is not a tag. Write the letter O outside spans, and B-PER or I-PER inside."
            )
    text = joined(tokens) if text is None else text
    spans: list[dict[str, Any]] = []
    is_open = False
    for (start, end), tag in zip(token_ranges(tokens, text), tags, strict=True):
        role, label = role_and_label(tag)
        continues = role in "IMEL" and is_open and spans[-1]["label"] == label
        if start < end and continues:
            spans[-1]["end"] = end
        elif start < end and role != "O":
            spans.append({"start": start, "end": end, "label": label})
        is_open = role in "BIM" and (start < end or continues)
    return {"text": text, "spans": spans}
