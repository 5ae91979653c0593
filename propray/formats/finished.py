"""Keeps the output of a `tag` command that has not finished from being read as a whole one."""

from propray.errors import DataError
from propray.paths import AnyPath
from propray.store.files import read_json

MARKER = "_propray.json"
"""The file in which `tag` keeps its books."""


def check_is_finished(folder: AnyPath) -> None:
    """Raise `DataError` if `tag` has begun to write this folder and has not finished."""
    if (folder / MARKER).is_file() and "summary" not in read_json(folder / MARKER):
        raise DataError(f"{folder} is unfinished. Run the same `propray tag` command again to complete it.")


def check_all_are_finished(root: AnyPath, files: list[AnyPath]) -> None:
    """Check each folder of Parquet shards among the `files` that were found under `root`."""
    for folder in {root, *(file.parent for file in files if file.name.startswith("part-"))}:
        check_is_finished(folder)
