"""Defines the exceptions that propray raises on purpose.

Each message says where the problem is, what was found and what to do.
"""

import difflib
import re
from collections.abc import Iterable, Sequence


class ProprayError(Exception):
    """A failure with a message meant for the user."""


class ConfigError(ProprayError):
    """A recipe, flag or argument is wrong."""


class DataError(ProprayError):
    """An input file or one of its rows is wrong."""


def full_disk(error: BaseException | None) -> ProprayError | None:
    """Return an error for the user if a full disk caused `error`, and otherwise None.

    The chain of causes is searched up to the first `ConfigError`, because torch, safetensors and Ray each
    wrap the original error.
    """
    while error is not None and not isinstance(error, ConfigError):
        if match := re.search(r"No space left on device|Disk quota exceeded", str(error)):
            where = f" at {error.filename}" if isinstance(error, OSError) and error.filename else ""
            return ProprayError(
                f"A disk is full{where}: {match[0]}. Make room for the store, the output and TMPDIR; "
                "`propray clean` may help. Finished work is kept, and running again resumes."
            )
        error = error.__cause__ or error.__context__
    return None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `word`, or lists them all if none is close."""
    choices = list(choices)
    closest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {closest[0]}?" if closest else f"Choose from: {', '.join(choices)}."


def first_few(names: Sequence[str]) -> str:
    """Join the first five names for a message, and say how many more there are."""
    shown = ", ".join(names[:5])
    return f"{shown} and {len(names) - 5:,} more" if len(names) > 5 else shown
