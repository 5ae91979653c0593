"""What a tool's row comes to."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from propray.recipe.values import Offsets


@dataclass(frozen=True)
class Reading:
    values: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    by_hand: bool = False
    """Whether spans were selected with a mouse, and so may have stray white space at their edges."""
    offsets: Offsets = "codepoints"
    """What the tool usually counts."""
    task: Any = None
    """Rows with the same task and text are several annotators' work on one text."""
    annotator: str | None = None
    rank: tuple[str, ...] = ()
    """Of such rows, the highest is read."""
    label_column: str | None = None
    """Where the whole text's label is, unless the user says."""
    asked: str | None = None
    """The one label that the annotator could only accept or reject."""


def listed(value: Any) -> list[Any] | None:
    """A list, also from the JSON in a table's cell."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, list) else None
