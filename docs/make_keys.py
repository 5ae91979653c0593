"""Prints docs/keys.md from the recipe's schema. `make keys` runs it, and a test checks that it is current."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from propray.recipe.data import Source
from propray.recipe.method import Phase, Round
from propray.recipe.schema import Recipe
from propray.recipe.teacher import Llm, Teacher
from propray.recipe.values import Section

INTRODUCTION = """\
# Recipe keys

Generated from `propray/recipe/` by `make keys`. [Recipes](recipes.md) says how the keys work
together. Defaults may improve between releases; the `recipe.yaml` in a run's output pins them all.
"""


def choices(kind: object) -> list[str]:
    """Return the literal values that a type annotation allows, each formatted as Markdown code."""
    if get_origin(kind) is Literal:
        return [f"`{choice}`" for choice in get_args(kind)]
    return [choice for inner in get_args(kind) for choice in choices(inner)]


def meanings(section: type[Section]) -> dict[str, str]:
    """Return the docstring under each field. pydantic could read them, but would at every command's start."""
    classes = (inspect.getsource(base) for base in reversed(section.__mro__) if issubclass(base, Section))
    nodes: list[Any] = [node for source in classes for node in ast.parse(source).body[0].body]  # type: ignore[attr-defined]
    return {
        field.target.id: str(below.value.value)
        for field, below in pairwise(nodes)
        if isinstance(field, ast.AnnAssign)
        and isinstance(field.target, ast.Name)
        and isinstance(below, ast.Expr)
        and isinstance(below.value, ast.Constant)
    }


def tables(section: type[Section], title: str, prefix: str) -> Iterator[str]:
    """Yield the Markdown lines of a table of the section's keys, followed by those of its subsections."""
    yield f"## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    subsections = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            subsections[prefix + name] = type(field.default)
            continue
        unset = field.is_required() or field.default in (None, "")
        written = field.default if isinstance(field.default, str) else json.dumps(field.default, default=str)
        default = "" if unset else f"`{written}`"
        # A table cell must be one line.
        meaning = " ".join(meanings(section)[name].split())
        allowed = choices(field.annotation)
        are_listed = len(allowed) > 1 and not all(choice in meaning for choice in allowed)
        options = f" Choices: {', '.join(allowed)}." if are_listed else ""
        yield f"| `{prefix}{name}` | {default} | {meaning}{options} |"
    for name, kind in subsections.items():
        yield ""
        yield from tables(kind, name, f"{name}.")


if __name__ == "__main__":
    print(INTRODUCTION, *tables(Recipe, "Top level", ""), "", sep="\n")
    print(*tables(Source, "Under data.train, in_language, dev, test and pool", ""), "", sep="\n")
    print(*tables(Teacher, "Under method.teacher", "method.teacher."), "", sep="\n")
    print(*tables(Llm, "Under method.teacher.llm", "method.teacher.llm."), "", sep="\n")
    print(*tables(Round, "In each of method.rounds", ""), "", sep="\n")
    print(*tables(Phase, "In each of method.phases", ""), sep="\n")
