"""Results as people read them, on stdout."""

from propray.display.analyses import ensembles, errors, significance, similarity
from propray.display.inputs import data, exported, pool, recipe, written
from propray.display.jobs import cleaned, job, status, tagged
from propray.display.results import dry_run, report, run, scores, sweep

__all__ = [
    "cleaned",
    "data",
    "dry_run",
    "ensembles",
    "errors",
    "exported",
    "job",
    "pool",
    "recipe",
    "report",
    "run",
    "scores",
    "significance",
    "similarity",
    "status",
    "sweep",
    "tagged",
    "written",
]
