"""Rewrites pydantic's validation errors for a recipe as messages with a place and a remedy."""

import typing
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from propray.errors import suggest
from propray.recipe.schema import Recipe

Origins = dict[tuple[str, ...], str]
"""The place where each key was last set: a file and line, or a `--set` argument."""
_READ_AS_RECIPE = "A YAML file is read as a recipe. If this one holds data, save that as CSV or JSON Lines."


def explain(error: ValidationError, origins: Origins, prefix: tuple[str, ...] = ()) -> str:
    """Return a message with one line per invalid key.

    `prefix` is the path of the override, round or phase that the keys came from, if any.
    """
    known_keys = set(_all_keys(Recipe))
    reasons_by_key: dict[tuple[str, ...], list[str]] = {}
    bad_values = {}
    lines, is_foreign = [], False
    for problem in error.errors():
        key = tuple(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            name = ".".join((*prefix, *key))
            place = _origin_prefix((*prefix, *key), origins)
            suggestion = _suggest_key(key, known_keys)
            is_foreign |= "." not in name and " line " in place and suggestion.startswith("Choose")
            lines.append(f"{place}unknown key {name}. {suggestion}")
            continue
        # A key that takes several types gets one error per type, under a longer path.
        while key[:2] != ("method", "overrides") and key and key not in known_keys:
            key = key[:-1]
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input should be ")
        if problem["type"] == "value_error":
            reasons_by_key[key], bad_values[key] = [reason], problem["input"]
        elif problem["type"] != "list_type" or key not in reasons_by_key:
            needs_section = problem["type"] == "model_type"
            reason = "a section of keys" if needs_section else reason.split(", unable to")[0]
            reasons_by_key.setdefault(key, []).append(reason if key in bad_values else f"expected {reason}")
            bad_values[key] = problem["input"]
    for key, reasons in reasons_by_key.items():
        value = "" if isinstance(bad_values[key], dict) else f" is {bad_values[key]!r}"
        key = (*prefix, *key)
        lines.append(f"{_origin_prefix(key, origins)}{'.'.join(key)}{value}: {' or '.join(reasons)}.")
    return "\n".join([*lines, _READ_AS_RECIPE] if is_foreign else lines)


def _all_keys(section: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in section.model_fields.items():
        yield (name,)
        if typing.get_origin(field.annotation) is dict:
            continue
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from ((name, *key) for key in _all_keys(kind))


def _suggest_key(key: tuple[str, ...], known_keys: set[tuple[str, ...]]) -> str:
    if key[:2] == ("method", "overrides"):
        return "An override holds keys under model and train."
    key = tuple(part for part in key if not part.isdigit())
    misplaced = sorted(".".join(other) for other in known_keys if other[-1] == key[-1])
    if misplaced:
        return f"Did you mean {' or '.join(misplaced)}?"
    siblings = sorted(other[-1] for other in known_keys if other[:-1] == key[:-1])
    section = "".join(f"{part}." for part in key[:-1])
    return suggest(key[-1], siblings).replace("Did you mean ", f"Did you mean {section}")


def _origin_prefix(key: tuple[str, ...], origins: Origins) -> str:
    """Return "PLACE: " for the key or its nearest ancestor with a known origin, or "" if there is none."""
    while key and key not in origins:
        key = key[:-1]
    return f"{origins[key]}: " if key else ""
