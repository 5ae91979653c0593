"""Reads the tags that `model.tag_columns` gives a text classifier as inputs."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from propray.errors import DataError
from propray.formats.rows import find_column


def tags_in_cell(row: Mapping[str, Any], column: str, row_id: str) -> list[str]:
    """Return the tags in one column. A cell holds a list of tags, or tags between spaces."""
    if (name := find_column(row, column)) is None:
        raise DataError(f"The row {row_id!r} has no column {column!r}, which model.tag_columns names.")
    tags = row[name]
    if isinstance(tags, str) and tags.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            tags = json.loads(tags)
    return list(map(str, tags)) if isinstance(tags, list) else str(tags or "").split()


def column_tags(row: Mapping[str, Any], columns: Sequence[str], row_id: str) -> set[str]:
    """Return the row's tags as `column=tag`."""
    return {f"{column}={tag}" for column in columns for tag in tags_in_cell(row, column, row_id)}
