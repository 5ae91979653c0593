"""The helpers that a front end needs in order to put the commands' results into words."""

from collections.abc import Mapping
from typing import Any

from propray.audit import findings as audit_findings
from propray.metrics import main_rows
from propray.metrics import shown as shown_score
from propray.metrics import sign as metric_sign
from propray.metrics import title as metric_title
from propray.models.folder import CASCADE
from propray.paths import to_path
from propray.pool.report import describe_pool
from propray.recipe.tasks import TASK_INFO
from propray.results.ngram_findings import ngram_findings
from propray.results.pool_findings import describe_overrepresented, selection_with_examples
from propray.results.result import (
    BASELINE_TITLE,
    CHAIN,
    baseline_method,
    describe_agreement,
    model_title,
    models_in,
)
from propray.tracking import how_to_open as how_to_open_mlflow

__all__ = [
    "BASELINE_TITLE",
    "TASK_INFO",
    "audit_findings",
    "baseline_method",
    "cascade_folder",
    "chain_folder",
    "describe_agreement",
    "describe_overrepresented",
    "describe_pool",
    "how_to_open_mlflow",
    "main_rows",
    "metric_sign",
    "metric_title",
    "model_title",
    "models_in",
    "ngram_findings",
    "selection_with_examples",
    "shown_score",
]


def chain_folder(result: Mapping[str, Any]) -> str | None:
    """Return the folder that chains a run's tagger and its classifier, if the run left one."""
    chain = to_path(result["model"]).parent / CHAIN
    return str(chain) if chain.is_dir() else None


def cascade_folder(result: Mapping[str, Any]) -> str | None:
    """Return the folder of the run's n-gram student with its teacher, if the run left one."""
    cascade = to_path(result["model"]).parent / CASCADE
    return str(cascade) if cascade.is_dir() else None
