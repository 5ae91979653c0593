"""Reads a list of tokens beside a list of tags, as most entity data sets on the Hub have."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from propray.errors import DataError
from propray.formats.annotations.token_tags import joined, tagged
from propray.formats.annotations.tools import doccano
from propray.formats.literals import as_list
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column, tokens_in
from propray.recipe.data import Source

_TAG_COLUMNS = ("ner_tags", "tags", "labels", "ner", "ner_labels")


def read(row: dict[str, Any], source: Source) -> ParsedRow | None:
    tag_columns = [str(source.tag_column)] if source.tag_column else _TAG_COLUMNS
    column = next(filter(None, (find_column(row, candidate) for candidate in tag_columns)), None)
    tags = as_list(row[column]) if column else None
    text_name = find_column(row, source.text_column)
    if text_name and _lists_tokens(row[text_name], tags):
        name = text_name
    else:
        names = (find_column(row, candidate) for candidate in ("tokens", "words"))
        name = next((found for found in names if found and as_list(row[found]) is not None), "")
    tokens = as_list(row[name]) if name else None
    if tokens is None or not all(isinstance(token, str) for token in tokens):
        return None
    text = row[text_name] if text_name and text_name != name else None
    if text_name and text_name != name and not text:
        del row[text_name]
        text = None
    # Some sets list entities as strings under `spans`, beside their tags.
    spans = row.get("spans")
    if spans is not None and not (
        (items := as_list(spans)) is not None and all(isinstance(item, str) for item in items)
    ):
        return (
            None
            if text_name in row
            else ParsedRow({source.text_column: joined(tokens), **row}, offsets="tokens")
        )
    if column is None and source.tag_column:
        raise DataError(f"there is no tag column {source.tag_column!r}, only {', '.join(map(repr, row))}.")
    if column is None:
        if name == text_name:
            del row[name]
        row = {source.text_column: joined(tokens), **row} if text is None else row
        with_entities = doccano.read(dict(row), source)
        return replace(with_entities, offsets="tokens") if with_entities else ParsedRow(row)
    del row[name], row[column]
    if tags is None or not all(isinstance(tag, str) for tag in tags):
        raise DataError(f"{column} is not a list of names. Write tags such as B-PER, or store a ClassLabel.")
    converted = tagged(tokens, tags, text if isinstance(text, str) else None)
    return ParsedRow({**row, source.text_column: converted["text"], "spans": converted["spans"]})


def _lists_tokens(text: Any, tags: list[Any] | None) -> bool:
    """Return whether the text's column holds tokens. A string that only looks so needs tags beside it."""
    if isinstance(text, list):
        return True
    return bool(tags and (tokens := as_list(text)) and (len(tags) == len(tokens) or "O" in tags))


def read_unlabelled(values: Mapping[str, Any], source: Source) -> ParsedRow | None:
    """Give a row of tokens its text, and keep all its columns. Tags that cannot be read are no error."""
    if (tokens := tokens_in(values)) is None:
        return None
    spans = {}
    with suppress(DataError, AttributeError, KeyError, TypeError):
        if (reading := read(dict(values), source)) and "spans" in reading.values:
            spans = {"spans": reading.values["spans"]}
    return ParsedRow({source.text_column: joined(tokens), **spans, **values})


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
