"""Converts a tag per token to spans. It reads IOB1, IOB2, BILOU, IOBES and bare labels."""

import re
from collections.abc import Sequence
from typing import Any

from propray.errors import DataError

TAG = re.compile(r"O|([BIESLUM])(?:[-_](\S.*))?", re.IGNORECASE)
_NOT_A_TAG = re.compile(r"-?\d+|[-_]|.+[-_][BI]")


def role_and_label(tag: str) -> tuple[str, str | None]:
    """Split a tag such as `B-PER` into its role B and its label PER. A bare label has the role I."""
    match = TAG.fullmatch(tag)
    return ((match[1] or "O").upper(), match[2]) if match else ("I", tag)


def tagged(tokens: Sequence[str], tags: Sequence[str], text: str | None = None) -> dict[str, Any]:
    """Return a row with the `text` and its `spans`. Without a text, the tokens are joined by spaces.

    An I that continues nothing starts a span, as in IOB1 and in seqeval.
    """
    if len(tokens) != len(tags):
        raise DataError(f"there are {len(tokens)} tokens but {len(tags)} tags. Give one tag per token.")
    if bad_tag := next((tag for tag in tags if _NOT_A_TAG.fullmatch(tag) and not TAG.fullmatch(tag)), None):
        raise DataError(
            f"{bad_tag!r} is not a tag. Write the letter O outside spans, and B-PER or I-PER inside."
        )
    text = " ".join(tokens) if text is None else text
    spans: list[dict[str, Any]] = []
    end, is_open = 0, False
    for token, tag in zip(tokens, tags, strict=True):
        start = text.find(token, end)
        if start < 0:
            raise DataError(
                f"the token {token!r} is not in the text. Remove the text's column, or give spans."
            )
        end = start + len(token)
        role, label = role_and_label(tag)
        if role in "IMEL" and is_open and spans[-1]["label"] == label:
            spans[-1]["end"] = end
        elif role != "O":
            spans.append({"start": start, "end": end, "label": label})
        is_open = role in "BIM"
    return {"text": text, "spans": spans}
