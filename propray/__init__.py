"""propray self-trains taggers and classifiers on Ray. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from propray.errors import ConfigError, DataError, ProprayError

if TYPE_CHECKING:
    from propray.api import (
        analyze_ensembles,
        analyze_errors,
        analyze_labels,
        analyze_significance,
        analyze_similarity,
        check_data,
        check_recipe,
        clean,
        convert,
        evaluate,
        export_model,
        export_review,
        fetch,
        init,
        load,
        report,
        run,
        status,
        submit_recipe,
        submit_tag,
        sweep,
        tag,
    )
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
    "analyze_ensembles",
    "analyze_errors",
    "analyze_labels",
    "analyze_significance",
    "analyze_similarity",
    "check_data",
    "check_recipe",
    "clean",
    "convert",
    "evaluate",
    "export_model",
    "export_review",
    "fetch",
    "init",
    "load",
    "report",
    "run",
    "status",
    "submit_recipe",
    "submit_tag",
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
    **dict.fromkeys(filter(str.islower, __all__), "api"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'propray' has no attribute {name!r}")
    return getattr(importlib.import_module(f"propray.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
