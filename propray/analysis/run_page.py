"""Gathers what the page of a single run says about the model that the run kept."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from propray import metrics
from propray.analysis.error_report import confusion_of
from propray.analysis.intervals import MIN_DOCUMENTS, score_interval
from propray.analysis.model_plots import reliability_plot, tradeoff_plot
from propray.analysis.outcomes import outcomes_of
from propray.analysis.shown_samples import shown_samples
from propray.analysis.study import Study, has_stored_predictions, paired_counts, stored_predictions
from propray.analysis.tradeoff import Ranking, ranking_of, top_shares
from propray.analysis.verdict import study_caveats
from propray.progress import short_path
from propray.recipe.tasks import TASK_INFO
from propray.records import Record
from propray.results.ngram_findings import ngram_findings

_CONFUSIONS_SHOWN = 8


def run_findings(study: Study) -> dict[str, Any]:
    (cell,) = study.cells
    kept = next(member for member in cell.members if member.entry["name"] == cell.best_model)
    arm = next(
        arm for arm in study.arms if any(one.entry["model"] == kept.entry["model"] for one in arm.members)
    )
    task, split = TASK_INFO[kept.details["task"]], "test" if arm.is_scored("test") else "dev"
    findings: dict[str, Any] = {
        "task": task,
        "kept": arm,
        "split": split,
        "folder": shlex.quote(short_path(str(cell.folder))),
        "caveats": study_caveats(study),
        "ngrams": ngram_findings(kept.entry),
        **dict.fromkeys(("held_out", "ranking", "top_shares", "confusions", "held_out_samples")),
    }
    if not arm.is_scored(split):
        return findings
    scores = kept.entry[split]
    counts = next(paired_counts([arm], split))[0]
    baseline = (cell.baseline[split] or {}).get("score") if cell.baseline else None
    best = max(one.merit(split) for one in study.arms if one.is_scored(split))
    # If no model of the run reaches the baseline, the study's caveats say so.
    if baseline is not None and arm.merit(split) < metrics.sign(study.metric) * baseline <= best:
        findings["caveats"] = [f"The frozen baseline does better on {split}.", *study_caveats(study)]
    findings |= {
        "held_out": scores,
        "documents": len(counts),
        "interval": score_interval(counts, study.metric) if len(counts) >= MIN_DOCUMENTS else None,
        "baseline": baseline,
        "classes": _worst_classes(scores),
    }
    if not has_stored_predictions(cell, split):
        return findings
    predicted, gold = (stored_predictions(cell, model, split) for model in (cell.best_model, None))
    if len(predicted) != len(gold):
        return findings
    findings["held_out_samples"] = shown_samples(predicted, scores, gold=gold)
    if task.scores_texts:
        return findings | {"top_shares": top_shares(predicted, gold)}
    ranking = ranking_of(predicted, gold, task, kept.entry, split)
    confusions = (
        _confusions(predicted, gold) if len(scores["labels"]) > 1 + bool(scores.get("positive")) else None
    )
    return findings | {"ranking": ranking and _thresholds(ranking), "confusions": confusions}


def _worst_classes(scores: Mapping[str, Any]) -> list[tuple[str, Mapping[str, float]]]:
    """Return the figures of each class of the gold, with the lowest F1 first."""
    classes = [(label, figures) for label, figures in scores.get("labels", {}).items() if figures["support"]]
    return sorted(classes, key=lambda item: (item[1]["f1"], -item[1]["support"]))


def _thresholds(ranking: Ranking) -> dict[str, Any]:
    points = ranking.thresholds()
    rows = [
        {
            **point._asdict(),
            "keep": ranking.name and shlex.quote(f"{ranking.name}>={point.threshold:.9g}"),
            "is_own": point.threshold == (ranking.own_threshold or 0),
        }
        for point in points
    ]
    plots = [tradeoff_plot(ranking, points), reliability_plot(ranking)]
    return {"name": ranking.name, "measures": ranking.measures, "rows": rows, "plots": plots}


def _confusions(predicted: Sequence[Record], gold: Sequence[Record]) -> list[dict[str, Any]]:
    """Return the commonest mistakes of one label for another, with their share of the gold's label."""
    confusion = confusion_of(outcomes_of(predicted, gold))
    labels = {label for record in predicted for label in (*record.classes, *_span_labels(record))}
    pairs = Counter(
        {
            (label, other): count
            for label, row in confusion.items()
            for other, count in row.items()
            if other != label and other in labels
        }
    )
    return [
        {"gold": label, "predicted": other, "count": count, "share": count / sum(confusion[label].values())}
        for (label, other), count in pairs.most_common(_CONFUSIONS_SHOWN)
    ]


def _span_labels(record: Record) -> list[str | None]:
    return [span.label for span in record.spans or ()]
