"""Recognises the shared tasks' splits and submissions, which are no ordinary files of rows."""

from typing import Any

from propray import paths
from propray.errors import DataError
from propray.formats.rows import NOT_UTF8
from propray.formats.shared_tasks import jigsaw, nlp4if, ptc
from propray.paths import AnyPath, Entry
from propray.recipe.data import Source
from propray.recipe.values import Format
from propray.records import Record

FORMATS: dict[Format, Any] = {"nlp4if": nlp4if, "ptc": ptc}
"""The reader modules of the formats whose labels lie beside their articles."""


def format_of(path: AnyPath, source: Source, requested: Format | None) -> Format | None:
    """Return the shared task of which the path is a split, or None."""
    # A column's number says that the file is a table without a header, whatever else its lines resemble.
    if requested or source.text_column.isdecimal():
        return requested if requested in FORMATS else None
    return next((format for format, reader in FORMATS.items() if reader.matches(path)), None)


def files(path: AnyPath, format: Format) -> tuple[Entry, set[AnyPath]]:
    """Return one entry that stands for the whole split, and the files of its labels and articles."""
    entries = list(map(paths.entry, FORMATS[format].files(path)))
    whole = Entry(path, sum(entry.size for entry in entries), ptc.version(entries))
    return whole, {entry.path for entry in entries}


def read_submission(path: AnyPath) -> list[Record] | None:
    """Read predictions that come without their texts, or return None if the file is no submission."""
    readers = [(reader.matches, reader.read_predictions) for reader in FORMATS.values()]
    for matches, read in [*readers, (jigsaw.is_scores, jigsaw.read_scores)]:
        if matches(path):
            try:
                return read(path)
            except UnicodeDecodeError:
                raise DataError(f"{path}: {NOT_UTF8}") from None
    return None
