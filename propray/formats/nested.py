"""Reads what a row holds in nested objects: the value at a dotted path, and a chat as one text."""

from collections.abc import Mapping
from typing import Any

from propray.formats.literals import parse_literal
from propray.recipe.data import Source

_SPEAKER_AND_WORDS = (("role", "content"), ("from", "value"))
"""The keys of a message, as OpenAI's API and as ShareGPT write them."""


def dotted_columns(source: Source) -> list[str]:
    """Return the columns that the source names by what may be a path, such as `meta.label`."""
    labels = source.label_column if isinstance(source.label_column, list) else [source.label_column]
    named = (source.text_column, source.id_column, source.tag_column, *labels)
    return [name for name in named if isinstance(name, str) and "." in name]


def with_values_at(values: Mapping[str, Any], paths: list[str]) -> Mapping[str, Any]:
    """Return the row with a further column for each path that it has. A column of that very name wins."""
    for path in paths:
        if path not in values:
            try:
                value = _value_at(values, path)
            except LookupError:
                continue
            values = {**values, path: chat_as_text(value) or value}
    return values


def _value_at(value: Any, path: str) -> Any:
    """Follow the keys of objects and the positions in lists, through cells that hold JSON too."""
    for step in path.split("."):
        value = parse_literal(value) if isinstance(value, str) else value
        if isinstance(value, list) and step.removeprefix("-").isdecimal():
            value = value[int(step)]
        elif isinstance(value, Mapping):
            value = value[step]
        elif value is not None:
            raise KeyError(step)
    return value


def path_to_a_string(value: Any, path: str) -> str | None:
    """Return the path of the longest string in a nested value, as the likeliest text."""
    found: list[tuple[int, str]] = []
    pending = [(path, value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, str):
            found.append((len(value), path))
        elif isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value[:1])
            pending += [(f"{path}.{key}", item) for key, item in items]
    return max(found)[1] if found else None


def chat_as_text(messages: Any) -> str | None:
    """Return a paragraph such as `user: Hello` for each message, or None if this is no list of messages."""
    if not (isinstance(messages, list) and messages and all(isinstance(one, dict) for one in messages)):
        return None
    for speaker, words in _SPEAKER_AND_WORDS:
        if all(isinstance(message.get(speaker), str) for message in messages):
            said = [(message[speaker], _words(message.get(words))) for message in messages]
            return "\n\n".join(f"{name}: {text}" for name, text in said if text) or None
    return None


def _words(content: Any) -> str:
    """Return a message's text. Images and calls of tools have none."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))
