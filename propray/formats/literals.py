"""Parses the lists and mappings that programs write into a table's cells."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*""")
_NUMPY_ARRAY = re.compile(rf"\[\s*(?:{_ITEM.pattern})(?:\s+(?:{_ITEM.pattern}))+\s*\]")


def parse_literal(text: str) -> Any:
    """Parse JSON, a Python literal or a printed NumPy array into JSON's types. Other text is returned."""
    literal = text.strip()
    with suppress(ValueError, RecursionError):
        return json.loads(literal)
    # NumPy prints no commas, and Python would join its strings into one.
    if _NUMPY_ARRAY.fullmatch(literal):
        literal = f"[{','.join(_ITEM.findall(literal))}]"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(literal), default=sorted))
    return text


def as_list(value: Any) -> list[Any] | None:
    """Return the value if it is a list, the parsed list if it is a cell that holds one, or else None."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_literal(value)
    return value if isinstance(value, list) else None
