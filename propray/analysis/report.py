"""One page and one CSV on a run or a sweep."""

from statistics import fmean, stdev
from typing import Any

from propray import metrics
from propray.analysis import plots
from propray.analysis.excerpts import Piece, excerpt
from propray.analysis.pages import write_page
from propray.analysis.report_csv import as_csv, cost
from propray.analysis.study import Arm, Cell, Study, read_study
from propray.analysis.verdict import Gain, contrasts_of, gains_of, verdict_of
from propray.paths import AnyPath
from propray.results.result import REPORTS
from propray.store.files import atomic_write

_CONTEXT = 300


def write_report(folder: AnyPath) -> dict[str, Any]:
    """Gives the `verdict`, the figures of the `settings` and `languages` as fractions, and the `files`."""
    study = read_study(folder)
    gains, contrasts = gains_of(study), contrasts_of(study)
    verdict, languages = verdict_of(study, gains), _languages(study)
    settings = [_summary(arm, (gains | contrasts).get(arm)) for arm in study.arms]
    picked = verdict.gain.subject if verdict.gain else None
    page, sheet = (folder / name for name in REPORTS)
    write_page(
        page,
        "report",
        study=study,
        metric=study.arms and metrics.title(study.metric),
        verdict=verdict,
        rows=list(zip(study.arms, settings, strict=True)),
        picked=picked,
        comparisons=len(gains),
        contrasts=len(contrasts),
        scores=plots.score_plots(study, gains) if study.arms else [],
        # Where each item gets one label, precision and recall are equal.
        balance=dict.fromkeys(["dev", study.split]) if study.arms and study.metric != "technique" else (),
        languages=languages,
        drift=plots.drift_plot(study, list(gains)) if gains else None,
        costs=list(map(_cost_of, study.cells)),
        distinct_seconds=_distinct_training_seconds(study),
        samples=list(map(_sample, picked.members[0].details["silver"])) if picked else [],
    )
    with atomic_write(sheet) as draft:
        draft.write_bytes(as_csv(study, gains | contrasts).encode())
    return {
        "verdict": {
            "answer": verdict.answer,
            "sentence": verdict.sentence,
            "setting": picked and picked.setting,
            "iteration": picked and picked.iteration,
            **_figures(verdict.gain),
        },
        "metric": study.metric if study.arms else None,
        "settings": settings,
        "languages": languages,
        "files": [str(page), str(sheet)],
    }


def _figures(gain: Gain | None) -> dict[str, Any]:
    return {
        "against": gain and gain.rival,
        "gain": gain and gain.mean,
        "low": gain and gain.low,
        "high": gain and gain.high,
    }


def _summary(arm: Arm, gain: Gain | None) -> dict[str, Any]:
    tested = arm.is_scored("test")
    return {
        "label": arm.label,
        "seeds": arm.seeds,
        "dev": arm.mean("dev"),
        "test": arm.mean("test") if tested else None,
        "deviation": stdev(arm.scores("test")) if tested and len(arm.members) > 1 else None,
        **_figures(gain),
        "covers_seeds": bool(gain and gain.spread and gain.spread.seeds is not None),
    }


def _languages(study: Study) -> dict[str, Any] | None:
    """The `rows` of each language, each model's mean `scores`, and the languages that have `one_class`."""
    rows: dict[str, int] = {}
    models, unranked = [], set()
    for arm in (*study.phases, *study.arms):
        found: dict[str, list[float]] = {}
        for member in arm.members:
            for name, own in (member.entry[study.split] or {}).get("languages", {}).items():
                rows[name] = own["rows"]
                found.setdefault(name, []).extend([own["score"]] * (own["score"] is not None))
                unranked |= {name} if own["auc"] is None else set()
        models.append(
            {"label": arm.label, "scores": {name: fmean(own) for name, own in found.items() if own}}
        )
    return (
        {"rows": dict(sorted(rows.items())), "models": models, "one_class": sorted(unranked)}
        if rows
        else None
    )


def _cost_of(cell: Cell) -> dict[str, Any]:
    seconds = dict.fromkeys(("teacher", "silver", "student", "control"), 0.0)
    # A control as long as the teacher is the teacher.
    for member in {member.entry["model"]: member for member in reversed(cell.members)}.values():
        own = cost(member)
        seconds[member.role if member.role in seconds else "teacher"] += own["training_seconds"]
        seconds["silver"] += own["tagging_seconds"]
    students = [member.entry for member in cell.members if member.role == "student"]
    return {
        "name": cell.name,
        "rows": sum(entry["silver"]["rows"] for entry in students),
        "steps": sum(entry["training"]["steps"] for entry in students),
        "seconds": [*seconds.values(), sum(seconds.values())],
    }


def _distinct_training_seconds(study: Study) -> float:
    members = {member.entry["model"]: member for cell in study.cells for member in cell.members}
    return sum(cost(member)["training_seconds"] for member in members.values())


def _sample(record: dict[str, Any]) -> tuple[list[Piece], list[str]]:
    labels = [record["label"]] if "label" in record else record.get("labels", [])
    return excerpt(record["text"], record.get("spans", []), _CONTEXT), labels
