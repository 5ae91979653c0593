"""Turns pydantic's complaints about a recipe into messages with a place and a remedy."""

import typing
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from propray.errors import suggest
from propray.recipe.schema import Recipe

Origins = dict[tuple[str, ...], str]
"""Where each key was last set: a file and line, or a `--set`."""


def explain(error: ValidationError, origins: Origins, prefix: tuple[str, ...] = ()) -> str:
    """One line per wrong key. `prefix` is where the keys stood, if they came from an override."""
    known = set(_keys(Recipe))
    stage_resources: dict[tuple[str, ...], list[str]] = {}
    found = {}
    lines = []
    for problem in error.errors():
        key = tuple(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            name = ".".join((*prefix, *key))
            lines.append(f"{_place((*prefix, *key), origins)}unknown key {name}. {_nearest(key, known)}")
            continue
        # A key that takes several types gets one complaint per type, under a longer path.
        while key[:2] != ("method", "overrides") and key and key not in known:
            key = key[:-1]
        wish = problem["msg"].removeprefix("Value error, ").removeprefix("Input should be ")
        if problem["type"] == "value_error":
            stage_resources[key], found[key] = [wish], problem["input"]
        elif problem["type"] != "list_type" or key not in stage_resources:
            wish = "a section of keys" if problem["type"] == "model_type" else wish.split(", unable to")[0]
            stage_resources.setdefault(key, []).append(f"expected {wish}" if key not in found else wish)
            found[key] = problem["input"]
    for key, wanted in stage_resources.items():
        value = "" if isinstance(found[key], dict) else f" is {found[key]!r}"
        key = (*prefix, *key)
        lines.append(f"{_place(key, origins)}{'.'.join(key)}{value}: {' or '.join(wanted)}.")
    return "\n".join(lines)


def _keys(section: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in section.model_fields.items():
        yield (name,)
        if typing.get_origin(field.annotation) is dict:
            continue
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from ((name, *key) for key in _keys(kind))


def _nearest(key: tuple[str, ...], known: set[tuple[str, ...]]) -> str:
    if key[:2] == ("method", "overrides"):
        return "An override holds keys under model and train."
    key = tuple(part for part in key if not part.isdigit())
    misplaced = sorted(".".join(other) for other in known if other[-1] == key[-1])
    if misplaced:
        return f"Did you mean {' or '.join(misplaced)}?"
    siblings = sorted(other[-1] for other in known if other[:-1] == key[:-1])
    section = "".join(f"{part}." for part in key[:-1])
    return suggest(key[-1], siblings).replace("Did you mean ", f"Did you mean {section}")


def _place(key: tuple[str, ...], origins: Origins) -> str:
    while key and key not in origins:
        key = key[:-1]
    return f"{origins[key]}: " if key else ""
