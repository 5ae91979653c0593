"""The exceptions that propray raises on purpose. Each message says where, what was found and what to do."""

import difflib
from collections.abc import Iterable


class ProprayError(Exception):
    """A failure with a message meant for the user."""


class ConfigError(ProprayError):
    """A recipe, flag or argument is wrong."""


class DataError(ProprayError):
    """An input file or one of its rows is wrong."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `word`, or all of them when none is near."""
    choices = list(choices)
    near = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(choices)}."
