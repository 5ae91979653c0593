"""Writes the report on a run or a sweep, as one HTML page and one CSV file."""

import functools
from statistics import fmean, stdev
from typing import Any

from propray import metrics
from propray.analysis import plots
from propray.analysis.baselines import baselines_of
from propray.analysis.class_shares import class_shares
from propray.analysis.excerpts import Piece, excerpt
from propray.analysis.pages import write_page
from propray.analysis.report_csv import as_csv, worker_seconds
from propray.analysis.run_page import run_findings
from propray.analysis.shown_samples import shown_samples
from propray.analysis.study import Arm, Cell, Study, read_study
from propray.analysis.verdict import Gain, contrasts_of, gains_of, verdict_of
from propray.paths import AnyPath
from propray.recipe.tasks import SCORE
from propray.records import CONFIDENCE, Record, Span
from propray.results.pool_findings import describe_overrepresented, describe_selection
from propray.results.result import REPORTS, SWEEP_RESULT, baseline_method, describe_agreement
from propray.store.files import atomic_write

_CONTEXT_CHARACTERS = 300


def write_report(folder: AnyPath) -> dict[str, Any]:
    """Write the report into `folder`, and return a summary of it.

    The summary holds the `verdict`, the `metric`, the figures of the `settings`, `baselines` and `languages`
    as fractions, and the paths of the `files`.
    """
    study = read_study(folder)
    gains, contrasts = gains_of(study), contrasts_of(study)
    verdict, languages = verdict_of(study, gains), _scores_by_language(study)
    settings = [_arm_summary(arm, (gains | contrasts).get(arm)) for arm in study.arms]
    picked = verdict.gain.subject if verdict.gain else None
    students = [arm for arm in study.arms if arm.role == "student"]
    shown_student = picked or (students[-1] if students else None)
    has_scores, baselines = bool(study.arms) and study.is_scored, baselines_of(study)
    agreement = shown_student.members[0].entry.get("agreement") if shown_student else None
    is_regression = bool(study.arms) and study.metric in metrics.scores.METRICS
    page, csv_file = (folder / name for name in REPORTS)
    run = None if (folder / SWEEP_RESULT).is_file() else run_findings(study)
    has_trend = len(gains) > (2 if run else 0)
    write_page(
        page,
        "run" if run else "report",
        run=run,
        study=study,
        metric=study.arms and metrics.title(study.metric),
        shown=functools.partial(_shown, study),
        in_points=study.arms and metrics.in_points(study.metric),
        baseline_method=study.arms and baseline_method(study.metric),
        verdict=verdict,
        pool=_pool_findings(study),
        rows=list(zip(study.arms, settings, strict=True)),
        baselines=baselines,
        picked=picked,
        shown_student=shown_student,
        shares=shown_student and class_shares(shown_student),
        comparisons=len(gains),
        contrasts=len(contrasts),
        scores=plots.score_plots(study, gains) if has_scores else [],
        # Where each item gets one label, precision and recall are equal.
        balance=dict.fromkeys([study.picking_split, study.split])
        if has_scores and study.metric != "technique" and not is_regression
        else (),
        predictions=has_scores
        and is_regression
        and plots.prediction_plot(study, run["kept"] if run else None),
        average=has_scores
        and not is_regression
        and metrics.average_note(study.arms[0].members[0].entry[study.split]),
        languages=languages,
        drift=plots.drift_plot(study, list(gains)) if has_trend and not is_regression else None,
        costs=list(map(_cell_cost, study.cells)),
        distinct_seconds=_distinct_training_seconds(study),
        has_gold=any(arm.members[0].entry["training"]["drawn"]["gold"] for arm in study.arms),
        agreement=agreement and describe_agreement(agreement),
        differences=[
            {role: _silver_example(record) for role, record in pair.items()}
            for pair in (agreement["differing"] if agreement else ())
        ],
        silver_samples=shown_student and _silver_samples(study, shown_student),
    )
    with atomic_write(csv_file) as draft:
        draft.write_bytes(as_csv(study, gains | contrasts).encode())
    return {
        "verdict": {
            "answer": verdict.answer,
            "sentence": verdict.sentence,
            "setting": picked and picked.setting,
            "iteration": picked and picked.iteration,
            **_gain_figures(verdict.gain),
        },
        "metric": study.metric if study.arms else None,
        "settings": settings,
        "baselines": baselines,
        "languages": languages,
        "files": [str(page), str(csv_file)],
    }


def _pool_findings(study: Study) -> dict[str, Any]:
    """Return what the page says of the pool: each distinct finding, and the first selection's examples."""
    pools = [cell.pool for cell in study.cells]
    selections = [pool["selection"] for pool in pools if pool.get("selection")]
    classes = next(filter(None, (pool.get("overrepresented") for pool in pools)), None)
    return {
        "overrepresented": classes and describe_overrepresented(classes),
        "sentences": list(dict.fromkeys(map(describe_selection, selections))),
        "examples": next((selection for selection in selections if selection["dropped"]), None),
    }


def _silver_samples(study: Study, student: Arm) -> dict[str, Any]:
    """Return the samples of a student's silver, with any class that took too much of it first."""
    member = student.members[0]
    records = [
        Record(
            **{key: row[key] for key in ("id", "text", "label", "labels", "probs") if key in row},
            spans=[Span(**span) for span in row["spans"]] if "spans" in row else None,
            columns={key: row[key] for key in (SCORE, CONFIDENCE) if key in row},
        )
        for row in member.details["silver"]
    ]
    swollen = [one["label"] for cell in study.cells for one in cell.pool.get("overrepresented") or ()]
    scores = member.entry[study.split] or {"positive": member.details["settings"].get("positive")}
    # Without scores, the classes that took most of the silver are the likeliest to hold off-task text.
    counts = member.entry["silver"]["labels"]
    commonest = [] if "labels" in scores else sorted(counts, key=lambda label: -counts[label])
    return shown_samples(records, scores, [*swollen, *commonest])


def _shown(study: Study, value: float | None, sign: str = "") -> str:
    return "\N{EN DASH}" if value is None else metrics.shown(study.metric, value, sign)


def _gain_figures(gain: Gain | None) -> dict[str, Any]:
    return {
        "against": gain and gain.rival,
        "gain": gain and gain.mean,
        "low": gain and gain.low,
        "high": gain and gain.high,
    }


def _arm_summary(arm: Arm, gain: Gain | None) -> dict[str, Any]:
    has_test_score = arm.is_scored("test")
    return {
        "label": arm.label,
        "seeds": arm.seeds,
        "dev": arm.mean("dev") if arm.is_scored("dev") else None,
        "test": arm.mean("test") if has_test_score else None,
        "deviation": stdev(arm.scores("test")) if has_test_score and len(arm.members) > 1 else None,
        **_gain_figures(gain),
        "covers_seeds": bool(gain and gain.spread and gain.spread.seeds is not None),
    }


def _scores_by_language(study: Study) -> dict[str, Any] | None:
    """Summarize the scores by language, or return None if there are none.

    The result holds the number of `rows` in each language, each model's mean `scores`, and the languages that
    have `one_class` and therefore no AUC.
    """
    rows: dict[str, int] = {}
    models, one_class = [], set()
    for arm in (*study.phases, *study.arms):
        by_language: dict[str, list[float]] = {}
        for member in arm.members:
            for language, figures in (member.entry[study.split] or {}).get("languages", {}).items():
                rows[language] = figures["rows"]
                by_language.setdefault(language, [])
                if figures["score"] is not None:
                    by_language[language].append(figures["score"])
                if "auc" in figures and figures["auc"] is None:
                    one_class.add(language)
        models.append(
            {
                "label": arm.label,
                "scores": {language: fmean(scores) for language, scores in by_language.items() if scores},
            }
        )
    if not rows:
        return None
    return {"rows": dict(sorted(rows.items())), "models": models, "one_class": sorted(one_class)}


def _cell_cost(cell: Cell) -> dict[str, Any]:
    """Return a cell's silver rows, its students' steps, and its worker-seconds by stage and in total."""
    seconds = dict.fromkeys(("teacher", "silver", "student", "control"), 0.0)
    # A control that trains for as many steps as the teacher is the same model, so it is counted once.
    for member in {member.entry["model"]: member for member in reversed(cell.members)}.values():
        cost = worker_seconds(member)
        seconds[member.role if member.role in seconds else "teacher"] += cost["training_seconds"]
        seconds["silver"] += cost["tagging_seconds"]
    students = [member.entry for member in cell.members if member.role == "student"]
    return {
        "name": cell.name,
        "rows": sum(entry["silver"]["rows"] for entry in students),
        "steps": sum(entry["training"]["steps"] for entry in students),
        "seconds": [*seconds.values(), sum(seconds.values())],
    }


def _distinct_training_seconds(study: Study) -> float:
    """Sum the worker-seconds of training, and count a model that several cells share only once."""
    members = {member.entry["model"]: member for cell in study.cells for member in cell.members}
    return sum(worker_seconds(member)["training_seconds"] for member in members.values())


def _silver_example(record: dict[str, Any]) -> tuple[list[Piece], list[str]]:
    labels = [record["label"]] if "label" in record else record.get("labels", [])
    labels = [f"{record[SCORE]:.4g}"] if SCORE in record else labels
    return excerpt(record["text"], record.get("spans", []), _CONTEXT_CHARACTERS), labels
