"""Decides which recipe values enter a stage key, so that adding a recipe key keeps users' cached stages.

Mark every new key with the value that gives the behaviour from before it existed:

    masking: Annotated[Share, UnhashedAt(0.0)] = 0.0

The marked value never changes, even if the key's default does.
"""

from dataclasses import dataclass
from typing import Any

from propray.recipe.values import Section


@dataclass(frozen=True)
class UnhashedAt:
    """Marks a recipe key that stays out of every hash while it has this value."""

    value: Any


def hashed_values(section: Section, exclude: Any = None) -> dict[str, Any]:
    """Return `section.model_dump(exclude=exclude)` without the keys that have their `UnhashedAt` value."""
    values = section.model_dump(exclude=exclude)
    _drop_unhashed(section, values)
    return values


def _drop_unhashed(node: Any, dumped: Any) -> None:
    # A source dumps a list of one path as that path.
    if isinstance(node, list) and isinstance(dumped, list):
        for item, dumped_item in zip(node, dumped, strict=True):
            _drop_unhashed(item, dumped_item)
    elif isinstance(node, Section) and isinstance(dumped, dict):
        for name, field in type(node).model_fields.items():
            if UnhashedAt(getattr(node, name)) in field.metadata:
                dumped.pop(name, None)
            elif name in dumped:
                _drop_unhashed(getattr(node, name), dumped[name])
