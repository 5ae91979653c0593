"""propray self-trains taggers and classifiers on Ray. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from propray.errors import ConfigError, DataError, ProprayError

if TYPE_CHECKING:
    from propray.api.evaluate import evaluate
    from propray.api.models import load
    from propray.api.run import run, sweep
    from propray.api.tag import tag
    from propray.inference.model import Model
    from propray.recipe.schema import Recipe
    from propray.records import Record, Span
    from propray.results.result import Result

__all__ = [
    "ConfigError",
    "DataError",
    "Model",
    "ProprayError",
    "Recipe",
    "Record",
    "Result",
    "Span",
    "evaluate",
    "load",
    "run",
    "sweep",
    "tag",
]

# Imported on first use, so that a command which needs no model does not wait for torch.
_LAZY_MODULES = {
    "Model": "inference.model",
    "Recipe": "recipe.schema",
    "Record": "records",
    "Result": "results.result",
    "Span": "records",
    **dict.fromkeys(("evaluate", "load", "run", "sweep", "tag"), "api"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'propray' has no attribute {name!r}")
    return getattr(importlib.import_module(f"propray.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
