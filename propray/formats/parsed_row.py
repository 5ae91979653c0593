"""Defines the common form that every labelling tool's row is converted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from propray.recipe.values import Offsets


@dataclass(slots=True)
class ParsedRow:
    """A row's values under propray's column names, and what the tool says about their origin."""

    values: Mapping[str, Any]
    notes: tuple[str, ...] = ()
    by_hand: bool = False
    """Whether spans were selected with a mouse, and so may have stray white space at their edges."""
    offsets: Offsets = "codepoints"
    """The unit that the tool's offsets usually count."""
    task: Any = None
    """The tool's task id. Rows with the same task and text are several annotators' work on one text."""
    annotator: str | None = None
    rank: tuple[str, ...] = ()
    """The sort key among rows with the same task and text. The highest is read."""
    label_column: str | None = None
    """The column that holds the whole text's label, unless the user names another."""
    asked: str | None = None
    """The one label that the annotator could only accept or reject."""
    is_yes_or_no: bool = False
    """Whether that is certain. Labelled rows that were imported into a tool count as accepted too."""
