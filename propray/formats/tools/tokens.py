"""Reads a list of tokens beside a list of tags, as most entity data sets on the Hub have."""

from collections.abc import Mapping
from typing import Any

from propray.errors import DataError
from propray.formats.rows import find_column
from propray.formats.token_tags import tagged
from propray.formats.tools.reading import Reading, listed
from propray.recipe.data import Source

_TAG_COLUMNS = ("ner_tags", "tags", "labels", "ner", "ner_labels")


def read(row: dict[str, Any], source: Source) -> Reading | None:
    columns = (find_column(row, name) for name in (source.text_column, "tokens", "words"))
    name = next(
        (candidate for candidate in columns if candidate and listed(row[candidate]) is not None), None
    )
    tokens = listed(row[name]) if name else None
    # Some sets list entities as strings under `spans`, beside their tags.
    spans = row.get("spans")
    if name is None or tokens is None or not all(isinstance(token, str) for token in tokens):
        return None
    if spans is not None and not (isinstance(spans, list) and all(isinstance(item, str) for item in spans)):
        return None
    del row[name]
    text = row.get(find_column(row, source.text_column) or "")
    tag_columns = [str(source.tag_column)] if source.tag_column else _TAG_COLUMNS
    column = next(filter(None, (find_column(row, candidate) for candidate in tag_columns)), None)
    if column is None and source.tag_column:
        raise DataError(f"there is no tag column {source.tag_column!r}, only {', '.join(map(repr, row))}.")
    if column is None:
        return Reading({source.text_column: " ".join(tokens), **row})
    tags = listed(row.pop(column))
    if tags is None or not all(isinstance(tag, str) for tag in tags):
        raise DataError(f"{column} is not a list of names. Write tags such as B-PER, or store a ClassLabel.")
    converted = tagged(tokens, tags, text if isinstance(text, str) else None)
    return Reading({**row, source.text_column: converted["text"], "spans": converted["spans"]})


def with_class_names(value: Any, feature: Any, in_list: bool = False) -> Any:
    """Return the value with the class numbers inside lists replaced by their names.

    `feature` describes the value, as `datasets` stores it.
    """
    if isinstance(value, list):
        inner = feature[0] if isinstance(feature, list) else feature and feature.get("feature", feature)
        return [with_class_names(item, inner, True) for item in value]
    if not isinstance(feature, Mapping):
        return value
    if isinstance(value, dict):
        fields = feature.get("feature", feature)
        return {name: with_class_names(item, fields.get(name), in_list) for name, item in value.items()}
    names = feature.get("names") if in_list and feature.get("_type") == "ClassLabel" else None
    return names[value] if names and isinstance(value, int) and 0 <= value < len(names) else value
