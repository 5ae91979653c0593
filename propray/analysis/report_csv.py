"""Builds the report's CSV, which has a row for each model of each cell."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from propray.analysis.study import Arm, Member, Study
from propray.analysis.verdict import Gain
from propray.formats.files.tables import is_formula


def worker_seconds(member: Member) -> dict[str, float]:
    """Return a model's training and tagging seconds, summed over workers, without start-up and scoring.

    An ensemble has no training time, since that is charged to its members.
    """
    training, silver = member.entry["training"], member.entry["silver"]
    charged_workers = 0 if member.role == "ensemble" else training["workers"]
    return {
        "training_seconds": training["seconds"] * charged_workers,
        "tagging_seconds": silver["rows"] / silver["rows_per_worker_second"] if silver else 0,
    }


def as_csv(study: Study, gains: Mapping[Arm, Gain]) -> str:
    by_model = {member.entry["model"]: gain for arm, gain in gains.items() for member in arm.members}
    rows = [
        {"cell": cell.name, **cell.setting, **_row(member, by_model.get(member.entry["model"]))}
        for cell in study.cells
        for member in cell.members
    ]
    text = io.StringIO()
    table = [list(rows[0]), *(row.values() for row in rows)] if rows else [["cell"]]
    csv.writer(text).writerows([map(_escape_formula, row) for row in table])
    return text.getvalue()


def _row(member: Member, gain: Gain | None) -> dict[str, Any]:
    entry = member.entry
    training, silver = entry["training"], entry["silver"] or {}
    return {
        "seed": member.seed,
        "fold": member.fold,
        "model": entry["name"],
        "role": member.role,
        "iteration": entry["iteration"],
        "ratio": silver.get("ratio"),
        "silver_rows": silver.get("rows"),
        "silver_marked": silver.get("marked"),
        "steps": training["steps"],
        "gold_drawn": training["drawn"]["gold"],
        "silver_drawn": training["drawn"]["silver"],
        "metric": member.details["settings"]["metric"],
        **{
            f"{split}_{figure}": (entry[split] or {}).get(figure)
            for split in ("dev", "test")
            for figure in ("score", "precision", "recall")
        },
        "against": gain and gain.rival,
        "mean_gain": gain and gain.mean,
        "gain_low": gain and gain.low,
        "gain_high": gain and gain.high,
        **worker_seconds(member),
    }


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and is_formula(value) else value
