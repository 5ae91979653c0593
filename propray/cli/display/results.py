"""Formats the results of runs, sweeps and scoring."""

from collections.abc import Mapping

from propray.api.describe import (
    BASELINE_TITLE,
    baseline_method,
    cascade_folder,
    chain_folder,
    describe_agreement,
    describe_overrepresented,
    how_to_open_mlflow,
    main_rows,
    metric_sign,
    metric_title,
    model_title,
    models_in,
    selection_with_examples,
    shown_score,
)
from propray.cli.display.ngrams import ngram_lines
from propray.cli.display.text import Figures, table, wrapped
from propray.errors import counted
from propray.progress import short_path

_UNSCORED = (
    "No gold was held out, so it has no score. Name other labelled rows as data.test, or tag a corpus and "
    "measure the result with `propray audit draw`."
)


def run(result: Figures) -> str:
    models, kept_entry = models_in(result), result["iterations"][result["best_iteration"]]
    split, baseline = "test" if result["test"] else "dev", result.get("baseline")
    rows = [
        {
            "model": model_title(entry) + (" *" if entry is kept_entry else ""),
            **_training_columns(entry, split),
            **_score_columns(entry, split),
        }
        for entry in models
    ]
    if baseline and baseline[split]:
        rows.insert(0, {"model": BASELINE_TITLE, **_score_columns(baseline, split)})
    header = list(dict.fromkeys(name for row in reversed(rows) for name in row))
    split_scores = kept_entry[split] or {}
    notes = [_scores_note(split_scores, split) if split_scores else _UNSCORED]
    if agreement := kept_entry.get("agreement"):
        notes.append(describe_agreement(agreement))
    if split_scores and not result.get("picked_on_dev", True):
        notes.append("No dev set picked it.")
    if baseline and _merit(baseline[split]) > _merit(split_scores):
        metric = split_scores["metric"]
        worse = "below" if metric_sign(metric) > 0 else "worse than"
        notes.append(
            f"It scores {worse} the baseline, which is {baseline_method(metric)} on frozen embeddings."
        )
    lines = [
        *_pool_lines(result["pool"] or {}),
        table(header, [[row.get(name, "-") for name in header] for row in rows]),
        "",
        wrapped(" ".join(["* The result.", *notes])),
    ]
    if split_scores.get("languages"):
        lines += _missing_auc_note(split_scores["languages"])
    if result["dev_selected"]:
        lines.append("The test score is dev-selected: test documents also picked the model.")
    if result["transductive"]:
        lines.append("The scores are transductive: test text, without its labels, was allowed in the pool.")
    lines += ngram_lines(kept_entry)
    lines.append(f"Model:  {short_path(result['model'])}")
    if cascade := cascade_folder(result):
        lines.append(f"With its teacher: {short_path(cascade)}")
    if chain := chain_folder(result):
        lines.append(f"Chain:  {short_path(chain)}")
    lines.append(f"Report: {short_path(result['model']).removesuffix('model')}report.html")
    return "\n".join([*lines, *_mlflow_lines(result)])


def _pool_lines(pool: Figures) -> list[str]:
    lines = [wrapped(describe_overrepresented(classes))] if (classes := pool.get("overrepresented")) else []
    if selection := pool.get("selection"):
        lines.append(selection_with_examples(selection))
    return [*lines, ""] if lines else []


def _scores_note(scores: Figures, split: str) -> str:
    note = f"The metric is {scores['metric']}"
    note += f", and the positive class {scores['positive']}." if scores.get("positive") else "."
    note += f" The columns after the scores are on {split}"
    if "marked" in scores:
        note += f", whose gold has {scores['gold_spans']:,} spans and marks {scores['gold_marked']:.1%}"
    elif "rows" in scores:
        note += f", which has {counted(scores['rows'], 'example')}"
    if "mae" in scores:
        note += f", where always predicting the median gives an MAE of {scores['constant_mae']:.4g}"
    return note + "."


def _merit(scores: Figures | None) -> float:
    """Return the score with the sign that makes a higher value better, or 0 if there is none."""
    return metric_sign(scores["metric"]) * (scores["score"] or 0) if scores else 0


def _training_columns(entry: Figures, split: str) -> dict[str, str]:
    """Return the cells on what a model learned from, by column heading."""
    drawn, silver = entry["training"]["drawn"], entry["silver"]
    row = {"gold drawn": f"{drawn['gold']:,}", "silver drawn": f"{drawn['silver']:,}"}
    if "marked" in (entry[split] or {}):
        row["silver marked"] = f"{silver['marked']:.1%}" if silver else "-"
    return row


def _score_columns(entry: Figures, split: str) -> dict[str, str]:
    """Return the cells with a model's scores, by column heading."""
    row, scores = {}, entry[split] or {}
    for name in ("dev", "test"):
        if entry[name]:
            row[f"{name} {metric_title(entry[name]['metric'])}"] = _fraction(entry[name]["score"])
    if "marked" in scores:
        row["character F1"] = _fraction(scores["character"]["f1"])
        return row | {"spans": f"{scores['spans']:,}", "marked": f"{scores['marked']:.1%}"}
    if scores.get("languages"):
        return row | {
            name: _fraction(language_scores["score"]) for name, language_scores in scores["languages"].items()
        }
    if "mae" in scores:
        other = "mae" if scores["metric"] == "spearman" else "spearman"
        return row | {metric_title(other): _fraction(scores[other])}
    others = {}
    if scores.get("positive"):
        others = {"precision": "precision", "recall": "recall"}
    elif "rows" in scores:
        others = {"micro precision": "precision", "micro recall": "recall"}
    others |= {} if scores.get("metric") == "macro-f1" else {"macro F1": "macro_f1"}
    return row | {name: _fraction(scores[key]) for name, key in others.items() if scores}


def _fraction(score: float | None, digits: int = 4) -> str:
    return "-" if score is None else f"{score:.{digits}f}"


def _missing_auc_note(languages: Mapping[str, Figures]) -> list[str]:
    without_auc = [name for name, figures in languages.items() if "auc" in figures and figures["auc"] is None]
    if not without_auc:
        return []
    return [f"There is no AUC for {', '.join(without_auc)}: that takes both classes, and probabilities."]


def sweep(result: Figures) -> str:
    failures = [f"{cell['name']} failed: {cell['error']}" for cell in result["cells"] if cell["error"]]
    return "\n".join([*failures, report(result), *_mlflow_lines(result)])


def report(result: Figures) -> str:
    """Format a report's settings and verdict. Scores are shown as they are in the report."""

    def shown(value: float | None, sign: str = "") -> str:
        return "-" if value is None else shown_score(result["metric"], value, sign)

    rows = [
        [row["label"], "-", shown(row["dev"]), shown(row["test"]), "-", "-", "-"]
        for row in result["baselines"]
    ]
    rows += [
        [
            row["label"],
            str(row["seeds"]),
            shown(row["dev"]),
            shown(row["test"]),
            row["against"] or "-",
            shown(row["gain"], "+"),
            "-" if row["low"] is None else f"{shown(row['low'], '+')} to {shown(row['high'], '+')}",
        ]
        for row in result["settings"]
    ]
    name = metric_title(result["metric"])
    parts = [
        table(["setting", "seeds", f"dev {name}", f"test {name}", "against", "gain", "95% interval"], rows)
    ]
    if any(row["low"] is not None and not row["covers_seeds"] for row in result["settings"]):
        parts.append("With fewer than three seeds, an interval covers only the sampling of documents.")
    return "\n\n".join(
        [*parts, wrapped(result["verdict"]["sentence"]), f"Report: {short_path(result['files'][0])}"]
    )


def dry_run(result: Figures) -> str:
    rows = [[cell["name"], str(cell["trainings"]), str(cell["tagging_passes"])] for cell in result["cells"]]
    return (
        f"{table(['cell', 'trainings', 'tagging passes'], rows)}\n\n{len(rows)} cells. With shared work "
        f"counted once, {result['trainings']} trainings and {result['tagging_passes']} tagging passes remain."
    )


def scores(figures: Figures) -> str:
    parts = _regression_scores(figures) if "mae" in figures else _label_scores(figures)
    if languages := figures.get("languages"):
        rows = [
            [name, f"{language_scores['rows']:,}", _fraction(language_scores["score"], 6)]
            for name, language_scores in languages.items()
        ]
        header = ["language", "rows", figures["metric"]]
        parts.append("\n".join([table(header, rows), *_missing_auc_note(languages)]))
    return "\n\n".join(parts)


def _regression_scores(figures: Figures) -> list[str]:
    sides = [
        [name, *(f"{figures[prefix + key]:.6g}" for key in ("mean", "deviation"))]
        for name, prefix in (("predicted", ""), ("gold", "gold_"))
    ]
    return [
        f"{figures['metric']} {_fraction(figures['score'], 6)}",
        table(["", "mean", "standard deviation"], sides),
        f"{figures['rows']:,} rows: spearman {_fraction(figures['spearman'], 6)}, mae {figures['mae']:.6g}. "
        f"Always predicting the gold's median gives an mae of {figures['constant_mae']:.6g}.",
    ]


def _label_scores(figures: Figures) -> list[str]:
    names, metric = ("precision", "recall", "f1"), figures["metric"]
    main, *others = main_rows(figures).items()
    by_label = [(f"  {label}", label_scores) for label, label_scores in figures["labels"].items()]
    rows = [
        [name, *(_fraction(row_scores[key], 6) for key in names)]
        for name, row_scores in (main, *by_label, *others)
    ]
    parts = [f"{metric} {_fraction(figures['score'], 6)}"] if metric_title(metric) != "F1" else []
    parts.append(table(["metric", "precision", "recall", "F1"], rows))
    if "marked" in figures:
        parts.append(
            f"Predicted: {figures['spans']:,} spans, {figures['marked']:.1%} of the text. "
            f"Gold: {figures['gold_spans']:,} spans, {figures['gold_marked']:.1%}."
        )
    else:
        extra_metrics = {"macro-f1": "macro_f1", "accuracy": "accuracy", "auc": "auc"}
        shown = [
            f"{name} {figures[key]:.6f}"
            for name, key in extra_metrics.items()
            if figures.get(key) is not None
        ]
        size = f"{figures['rows']:,} rows" if "rows" in figures else f"{figures['spans']:,} spans"
        positive_note = f" f1 is that of {figures['positive']}." if figures.get("positive") else ""
        parts.append(f"{size}: {', '.join(shown)}.{positive_note}")
    return parts


def _mlflow_lines(result: Figures) -> list[str]:
    return [f"MLflow: {how_to_open_mlflow(result['mlflow'])}"] if result["mlflow"] else []
