"""One function per command, each returning data. The command line calls nothing else.

Heavy imports wait until the input has been checked, so that mistakes fail at once.
"""

from propray.api.analyze import (
    analyze_ensembles,
    analyze_errors,
    analyze_labels,
    analyze_significance,
    analyze_similarity,
)
from propray.api.audit import audit_draw, audit_score
from propray.api.check import check_data, check_recipe, is_data
from propray.api.convert import convert
from propray.api.evaluate import evaluate
from propray.api.export import export_model
from propray.api.fetch import fetch
from propray.api.label import label
from propray.api.models import load, parse_models
from propray.api.pipe import pipe
from propray.api.review import export_review
from propray.api.run import init, report, run, sweep
from propray.api.speed import check_speed, is_model
from propray.api.store import clean, status
from propray.api.submit import submit_recipe, submit_tag
from propray.api.tag import tag
from propray.recipe.loading import parse_overrides
from propray.recipe.sweep_cells import parse_grid

__all__ = [
    "analyze_ensembles",
    "analyze_errors",
    "analyze_labels",
    "analyze_significance",
    "analyze_similarity",
    "audit_draw",
    "audit_score",
    "check_data",
    "check_recipe",
    "check_speed",
    "clean",
    "convert",
    "evaluate",
    "export_model",
    "export_review",
    "fetch",
    "init",
    "is_data",
    "is_model",
    "label",
    "load",
    "parse_grid",
    "parse_models",
    "parse_overrides",
    "pipe",
    "report",
    "run",
    "status",
    "submit_recipe",
    "submit_tag",
    "sweep",
    "tag",
]
