"""The report's CSV: a row for each model of each cell."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from propray.analysis.study import Arm, Member, Study
from propray.analysis.verdict import Gain
from propray.formats.tables import is_formula


def cost(member: Member) -> dict[str, float]:
    """In seconds summed over workers, without start-up and scoring. An ensemble's members bear its cost."""
    training, silver = member.entry["training"], member.entry["silver"]
    return {
        "training_seconds": training["seconds"] * training["workers"] * (member.role != "ensemble"),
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
    csv.writer(text).writerows([map(_as_text, row) for row in table])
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
        **cost(member),
    }


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and is_formula(value) else value
