"""Formats each command's result as text for stdout."""

from propray.cli.display.analyses import ensembles, errors, review, significance, similarity, wrong_labels
from propray.cli.display.audits import audit_drawn, audit_scored
from propray.cli.display.inputs import data, exported, recipe, speeds, written
from propray.cli.display.jobs import cleaned, job, status, tagged
from propray.cli.display.labelling import labelled
from propray.cli.display.results import dry_run, report, run, scores, sweep

__all__ = [
    "audit_drawn",
    "audit_scored",
    "cleaned",
    "data",
    "dry_run",
    "ensembles",
    "errors",
    "exported",
    "job",
    "labelled",
    "recipe",
    "report",
    "review",
    "run",
    "scores",
    "significance",
    "similarity",
    "speeds",
    "status",
    "sweep",
    "tagged",
    "written",
    "wrong_labels",
]
