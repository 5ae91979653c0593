"""Keeps the output of a command that has not finished from being read as a whole one."""

from collections import Counter
from collections.abc import Iterable

from propray import progress
from propray.errors import DataError
from propray.paths import AnyPath, Entry
from propray.store.files import read_json

MARKER = "_propray.json"
"""The file in which `tag` keeps its books. It has a `summary` while the folder is whole."""
BOOKS_INSIDE = ".draft.propray"
MOVING = "_moving.json"
"""A new folder whose files arrive one by one lists them in this file in `BOOKS_INSIDE` meanwhile."""


def check_all_are_finished(root: AnyPath, files: list[AnyPath]) -> None:
    """Raise `DataError` if any of the `files`, which were found under `root`, is a shard of such an output.

    Warn if only some of a finished output's shards are among them.
    """
    for folder, count in Counter(file.parent for file in files if file.name.startswith("part-")).items():
        if not (folder / MARKER).is_file():
            continue
        marker = read_json(folder / MARKER)
        if "summary" not in marker:
            raise _unfinished(folder)
        shards = marker.get("shards", sum(len(bundle["rows"]) for bundle in marker.get("bundles", ())))
        if count < shards:
            progress.warn(f"Only {count:,} of the {shards:,} shards that `tag` wrote to {folder} are read.")


def check_was_not_begun(folder: AnyPath) -> None:
    """Raise `DataError` if this folder, which shows no files, is an output that `tag` has only begun."""
    if any((folder / name).exists() for name in (MARKER, "_spool", "_tagged")):
        raise _unfinished(folder)


def check_all_have_arrived(listed: Iterable[Entry]) -> None:
    """Raise `DataError` if a listing shows a new folder of which only some files have been moved in."""
    for file in (entry.path for entry in listed):
        if file.name == MOVING and file.parent.name == BOOKS_INSIDE:
            raise DataError(f"{file.parent.parent} is unfinished. Run the command that was writing it again.")


def _unfinished(folder: AnyPath) -> DataError:
    return DataError(f"{folder} is unfinished. Run the same `propray tag` command again to finish it.")
