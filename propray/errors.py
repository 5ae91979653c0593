"""The exceptions that propray raises on purpose. Each message says where, what was found and what to do."""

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
    """The message for a full disk, if that is behind `error`. torch, safetensors and Ray each wrap it."""
    while error is not None and not isinstance(error, ConfigError):
        if found := re.search(r"No space left on device|Disk quota exceeded", str(error)):
            where = f" at {error.filename}" if isinstance(error, OSError) and error.filename else ""
            return ProprayError(
                f"A disk is full{where}: {found[0]}. Make room for the store, the output and TMPDIR; "
                "`propray clean` may help. Finished work is kept, and running again resumes."
            )
        error = error.__cause__ or error.__context__
    return None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `word`, or all of them when none is near."""
    choices = list(choices)
    near = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(choices)}."


def first_few(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return ", ".join(names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)
