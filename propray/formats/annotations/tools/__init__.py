"""Reads rows as labelling tools and token data sets write them, in any file format.

A row's keys say which tool wrote it.
"""

from collections.abc import Mapping
from typing import Any

from propray.formats.annotations.tools import argilla, dataturks, doccano, label_studio, prodigy, tokens
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column
from propray.formats.shared_tasks import jigsaw
from propray.recipe.data import Source

_DIALECTS = (
    doccano.read_suggested,
    argilla.read,
    label_studio.read_task,
    label_studio.read_flat,
    prodigy.read,
    doccano.read,
    tokens.read,
    dataturks.read,
    jigsaw.read,
)


def read_row(values: Mapping[str, Any], source: Source, labelled: bool) -> ParsedRow:
    """Convert a tool's row to one with a text and, if `labelled`, spans.

    Text that is only to be tagged keeps all its columns.
    """
    if not labelled and find_column(values, source.text_column) is not None:
        return ParsedRow(values)
    if not labelled and (parsed_row := tokens.read_unlabelled(values, source)):
        return parsed_row
    return next(filter(None, (read(dict(values), source) for read in _DIALECTS)), ParsedRow(values))
