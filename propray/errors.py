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


class _FailedWriteError(ProprayError):
    """A write failed, and the message already names the file and the cause."""


_WRITE_FAILURES = {
    "No space left on device|Disk quota exceeded": (
        "A disk is full{where}: {cause}. Make room for the store, the output and TMPDIR; `propray clean` may "
        "help."
    ),
    "File too large": (
        "A write failed{where}: {cause}. Raise the limit on the size of files (`ulimit -f`), or use a disk "
        "that takes larger ones."
    ),
    "Read-only file system": "A write failed{where}: {cause}. Use a disk that can be written to.",
}


def failed_write(error: BaseException | None, place: object = None) -> ProprayError | None:
    """Return an error for the user if a failed write caused `error`, and otherwise None.

    The chain of causes is searched up to the first `ConfigError`, because torch, safetensors and Ray each
    wrap the original error. `place` is named if the error does not say which file it was.
    """
    while error is not None and not isinstance(error, ConfigError):
        for pattern, message in _WRITE_FAILURES.items():
            if match := re.search(pattern, str(error)):
                if isinstance(error, _FailedWriteError):
                    return error
                file = getattr(error, "filename", None)
                # A draft stands for the file that it was to become.
                file = place if not file or (place and str(file).endswith(".tmp")) else file
                text = message.format(where=f" at {file}" if file else "", cause=match[0])
                return _FailedWriteError(f"{text} Finished work is kept, and running again resumes.")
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


def counted(number: int, one: str, several: str = "") -> str:
    """Return the number with the words that agree with it, as in "1 row has" and "1,200 rows have"."""
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"
