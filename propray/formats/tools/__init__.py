"""Reads rows as labelling tools and token data sets write them, in any file format.

A row's keys say which tool wrote it.
"""

from collections.abc import Mapping
from typing import Any

from propray.formats.rows import find_column
from propray.formats.tools import argilla, dataturks, doccano, jigsaw, label_studio, prodigy, tokens
from propray.formats.tools.reading import Reading
from propray.recipe.data import Source

_DIALECTS = (
    argilla.read,
    label_studio.read_task,
    label_studio.read_flat,
    prodigy.read,
    doccano.read,
    tokens.read,
    dataturks.read,
    jigsaw.read,
)


def read_row(values: Mapping[str, Any], source: Source, labelled: bool) -> Reading:
    """Convert a tool's row to one with a text and, if `labelled`, spans.

    Text that is only to be tagged keeps all its columns.
    """
    if not labelled and find_column(values, source.text_column) is not None:
        return Reading(values)
    if not labelled and (reading := tokens.read_unlabelled(values, source)):
        return reading
    return next(filter(None, (read(dict(values), source) for read in _DIALECTS)), Reading(values))
