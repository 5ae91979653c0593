"""Summarizes the frozen-embedding baselines of a run or a sweep."""

from statistics import fmean
from typing import Any

from propray.analysis.study import Study, describe_setting
from propray.results.result import BASELINE_TITLE

_SPLITS = ("dev", "test", "cross_validated")


def baselines_of(study: Study) -> list[dict[str, Any]]:
    """Return the `label` of each distinct baseline, and its scores as means over the folds."""
    by_setting: dict[str, list[dict[str, Any]]] = {}
    for cell in study.cells:
        if cell.baseline:
            by_setting.setdefault(describe_setting(cell.setting), []).append(cell.baseline)
    setting_by_scores: dict[tuple[float | None, ...], str] = {}
    for setting, baselines in by_setting.items():
        setting_by_scores.setdefault(tuple(_mean_score(baselines, split) for split in _SPLITS), setting)
    return [
        {
            "label": f"{setting}, {BASELINE_TITLE}" if len(setting_by_scores) > 1 else BASELINE_TITLE,
            **dict(zip(_SPLITS, scores, strict=True)),
        }
        for scores, setting in setting_by_scores.items()
    ]


def _mean_score(baselines: list[dict[str, Any]], split: str) -> float | None:
    scores: list[Any] = [(baseline[split] or {}).get("score") for baseline in baselines]
    return None if None in scores else fmean(scores)
