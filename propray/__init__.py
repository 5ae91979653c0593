"""propray self-trains taggers and classifiers on Ray. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from propray.errors import ConfigError, DataError, ProprayError

if TYPE_CHECKING:
    from propray.api.analyze import (
        analyze_ensembles,
        analyze_errors,
        analyze_labels,
        analyze_significance,
        analyze_similarity,
    )
    from propray.api.audit import audit_draw, audit_score
    from propray.api.check import check_data, check_recipe
    from propray.api.convert import convert
    from propray.api.evaluate import evaluate
    from propray.api.export import export_model
    from propray.api.fetch import fetch
    from propray.api.label import label
    from propray.api.models import load
    from propray.api.review import export_review
    from propray.api.run import init, report, run, sweep
    from propray.api.store import clean, status
    from propray.api.submit import submit_recipe, submit_tag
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
    "analyze_ensembles",
    "analyze_errors",
    "analyze_labels",
    "analyze_significance",
    "analyze_similarity",
    "audit_draw",
    "audit_score",
    "check_data",
    "check_recipe",
    "clean",
    "convert",
    "evaluate",
    "export_model",
    "export_review",
    "fetch",
    "init",
    "label",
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
