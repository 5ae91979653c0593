"""Results as people read them, on stdout."""

import os
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from propray.tracking import how_to_open

Figures = Mapping[str, Any]


def run(result: Figures) -> str:
    metric = result["dev"]["metric"]
    tested = result["test"] is not None
    rows = []
    models = {}
    for number, entry in enumerate(result["iterations"]):
        models[_model_name(number) + " *" * (number == result["best_iteration"])] = entry
        if entry["control"]:
            models[f"control {number}"] = entry["control"]
    for name, entry in models.items():
        drawn, silver, scores = entry["training"]["drawn"], entry["silver"], entry["test"] or entry["dev"]
        rows.append(
            [
                name,
                f"{drawn['gold']:,}",
                f"{drawn['silver']:,}",
                f"{silver['marked']:.1%}" if silver else "-",
                f"{entry['dev']['f1']:.4f}",
                *([f"{scores['f1']:.4f}"] if tested else []),
                f"{scores['character']['f1']:.4f}",
                f"{scores['spans']:,}",
                f"{scores['marked']:.1%}",
            ]
        )
    header = ["model", "gold drawn", "silver drawn", "silver marked", "dev F1"]
    header += [*(["test F1"] if tested else []), "character F1", "spans", "marked"]
    gold = result["test"] or result["dev"]
    lines = [
        _table(header, rows),
        "",
        f"* The result. F1 is {metric}. The last three columns are on {'test' if tested else 'dev'}, "
        f"whose gold has {gold['gold_spans']:,} spans and marks {gold['gold_marked']:.1%}.",
    ]
    if result["dev_selected"]:
        lines.append("The test score is dev-selected: test documents also picked the model.")
    lines.append(f"Model:  {_short(result['model'])}")
    lines.append(f"Report: {_short(result['model']).removesuffix('model')}report.html")
    return "\n".join([*lines, *_mlflow(result)])


def sweep(result: Figures) -> str:
    failures = [f"{cell['name']} failed: {cell['error']}" for cell in result["cells"] if cell["error"]]
    return "\n".join([*failures, report(result), *_mlflow(result)])


def report(result: Figures) -> str:
    """Scores are in points, as the report's are."""
    rows = [
        [
            row["label"],
            str(row["seeds"]),
            f"{100 * row['dev']:.2f}",
            "-" if row["test"] is None else f"{100 * row['test']:.2f}",
            row["against"] or "-",
            "-" if row["gain"] is None else f"{100 * row['gain']:+.2f}",
            "-" if row["low"] is None else f"{100 * row['low']:+.2f} to {100 * row['high']:+.2f}",
        ]
        for row in result["settings"]
    ]
    table = _table(["setting", "seeds", "dev F1", "test F1", "against", "gain", "95% interval"], rows)
    sentence = textwrap.fill(result["verdict"]["sentence"], 100, break_on_hyphens=False)
    return f"{table}\n\n{sentence}\n\nReport: {_short(result['files'][0])}"


def dry_run(result: Figures) -> str:
    rows = [[cell["name"], str(cell["trainings"]), str(cell["tagging_passes"])] for cell in result["cells"]]
    return (
        f"{_table(['cell', 'trainings', 'tagging passes'], rows)}\n\n{len(rows)} cells. With shared work "
        f"counted once, {result['trainings']} trainings and {result['tagging_passes']} tagging passes remain."
    )


def significance(result: Figures) -> str:
    names = ("spearman_rho", "spearman_p", "kruskal_p", "bartlett_p")
    rows = [
        [
            f"{test['factor']} ({', '.join(test['values'])})",
            test["among"],
            str(test["models"]),
            *("-" if test[n] is None else f"{test[n]:.3g}" for n in names),
        ]
        for test in result["tests"]
    ]
    header = ["factor", "among", "models", "Spearman's rho", "p", "Kruskal-Wallis p", "Bartlett p"]
    return "\n\n".join([*([_table(header, rows)] if rows else []), textwrap.fill(result["note"], 100)])


def _mlflow(result: Figures) -> list[str]:
    return [f"MLflow: {how_to_open(result['mlflow'])}"] if result["mlflow"] else []


def pool(report: Figures) -> str:
    dropped = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in report["dropped"].items())
    lines = [
        f"Pool: {report['sampled_rows']:,} of its {report['rows']:,} rows give {report['units']:,} clean "
        f"units. Dropped: {dropped}."
    ]
    if report["near_copies"]:
        listed = f", listed in {_short(report['near_copies_file'])}" if "near_copies_file" in report else ""
        lines.append(
            f"{report['near_copies']:,} rows are near-copies of protected gold and were dropped{listed}."
        )
    if report["rejected"]:
        listed = f" in {_short(report['rejected_folder'])}" if "rejected_folder" in report else ""
        lines.append(f"{report['rejected']:,} bad rows were set aside{listed}.")
    return "\n".join(lines)


def tagged(totals: Figures) -> str:
    text = (
        f"{totals['rows']:,} rows in {_short(totals['output'])}: {totals['spans']:,} spans, "
        f"{totals['marked']:.1%} of the text marked, in {totals['precision']}."
    )
    if totals["rejected"]:
        text += f"\n{totals['rejected']:,} bad rows were set aside in {_short(totals['rejected_folder'])}."
    return text


def scores(figures: Figures) -> str:
    names = ("precision", "recall", "f1")
    both = {figures["metric"]: figures, "character": figures["character"]}
    rows = [[metric, *(f"{values[name]:.6f}" for name in names)] for metric, values in both.items()]
    rows += [
        [f"  {label}", *(f"{own[name]:.6f}" for name in names)] for label, own in figures["labels"].items()
    ]
    return (
        f"{_table(['metric', 'precision', 'recall', 'F1'], rows)}\n\n"
        f"Predicted: {figures['spans']:,} spans, {figures['marked']:.1%} of the text. "
        f"Gold: {figures['gold_spans']:,} spans, {figures['gold_marked']:.1%}."
    )


def data(figures: Figures) -> str:
    splits = figures["splits"]
    lengths = [[name, *(f"{n:,}" for n in figures[f"{name}_lengths"].values())] for name in ("text", "span")]
    parts = [_splits(splits, "sentence"), _table(["characters", *figures["text_lengths"]], lengths)]
    if figures["labels"]:
        rows = [
            [
                label,
                *(f"{own['labels'].get(label, 0):,}" for own in splits.values()),
                f"{n / figures['spans']:.1%}",
            ]
            for label, n in figures["labels"].items()
        ]
        parts.append(_table(["label", *splits, "share"], rows))
    return "\n\n".join(
        [*parts, "\n".join([*_notes(figures), *(_problems(figures) or ["No problems found."])])]
    )


def written(figures: Figures) -> str:
    lines = [f"{figures['rows']:,} rows with {figures['spans']:,} spans in {_short(figures['output'])}."]
    if figures.get("interface"):
        lines.append(f"Paste {_short(figures['interface'])} into the project's labelling interface.")
    return "\n".join([*lines, *_notes(figures)])


def exported(figures: Figures) -> str:
    return "\n".join([f"Wrote {_short(figures['output'])}.", *figures["notes"]])


def _notes(figures: Figures) -> list[str]:
    return [
        f"Note ({note['count']:,}): {note['what']}. First at {_short(note['first'])}."
        for note in figures["notes"]
    ]


def _problems(figures: Figures) -> list[str]:
    return [
        f"Problem ({one['count']:,}): {one['what']}.\n  {_short(one['place'])}: {one['example']}"
        for one in figures["problems"]
    ]


def recipe(figures: Figures) -> str:
    parts = [_splits(figures["gold"], figures["unit"])]
    if whole := figures["pool"]:
        parts.append(
            f"The pool has about {whole['rows']:,} rows, {whole['units']:,} clean units and "
            f"{whole['tokens']:,} tokens, going by a sample.\n"
            + pool({**whole["sample"], "rows": whole["rows"]})
        )
    rows = [
        [
            _model_name(entry["iteration"]),
            entry["encoder"],
            f"{entry['silver_rows']:,}",
            entry["ratio"] or "-",
            f"{entry['steps']:,}",
            str(entry["batch_size"]),
            _duration(entry["tagging_seconds"]),
            _duration(entry["training_seconds"]),
        ]
        for entry in figures["iterations"]
    ]
    parts.append(
        _table(["model", "encoder", "silver", "ratio", "steps", "batch", "tagging", "training"], rows)
    )
    parts.append(
        f"About {_duration(figures['seconds'])} with one worker like this machine ({figures['device']}), "
        f"and {figures['disk_bytes'] / 1e9:,.1f} GB in the store."
    )
    verdict = [
        *_problems(figures),
        *(f"Warning: {warning}" for warning in figures["warnings"]),
        f"{figures['name']} is ready to run.",
    ]
    return "\n\n".join([*parts, "\n".join(verdict)])


def status(figures: Figures) -> str:
    rows = [
        [
            run["id"],
            run["status"],
            f"{run['done']}/{run['total']} {run['unit']}",
            "-" if run["dev_f1"] is None else f"{run['dev_f1']:.4f}",
            _moment(run["updated"]),
            _short(run["output"]),
        ]
        for run in figures["runs"]
    ]
    jobs = [
        [job["id"], job["status"], _moment(job["started"]), job["address"], job["output"] or "-"]
        for job in figures["jobs"]
    ]
    parts = []
    if rows:
        notes = [f"{run['id']}: {run['detail']}" for run in figures["runs"] if run["detail"]]
        parts.append([_table(["run", "status", "done", "best dev F1", "updated", "output"], rows), *notes])
    if jobs:
        notes = [f"{job['id']}: {job['error']}" for job in figures["jobs"] if job["error"]]
        parts.append([_table(["job", "status", "started", "cluster", "output"], jobs), *notes])
    return "\n\n".join(map("\n".join, parts)) or f"No runs in {_short(figures['store'])}."


def job(state: Figures) -> str:
    lines = [f"Job {state['id']}: {state['status']}.", f"Output: {state['output']}"]
    if state["status"] in ("pending", "running"):
        store = f" --store {shlex.quote(state['store'])}" if state["store"] else ""
        where = f"--address {shlex.quote(state['address'])} {state['id']}"
        lines += [f"Status: propray status{store}", f"Log:    ray job logs --follow {where}"]
        lines.append(f"Stop:   ray job stop {where}")
    return "\n".join([*lines, *([state["error"]] if state["error"] else [])])


def cleaned(figures: Figures) -> str:
    rows = [
        [_short(item["path"]), item["reason"], f"{item['bytes'] / 1e6:,.1f}"] for item in figures["removed"]
    ]
    lines = [_table(["path", "what", "MB"], rows), ""] if rows else []
    verb = "Would free" if figures["dry_run"] else "Freed"
    lines.append(f"{verb} {figures['bytes'] / 1e6:,.1f} MB in {_short(figures['store'])}.")
    if figures["left_for_running_jobs"]:
        lines.append(
            f"{figures['left_for_running_jobs']:,} more stages stay while a job that may use them runs."
        )
    return "\n".join(lines)


def _splits(splits: Mapping[str, Figures], unit: str) -> str:
    counts = ("rows", "documents", "units", "annotated", "spans")
    rows = [[name, *(f"{of[key]:,}" for key in counts), f"{of['marked']:.1%}"] for name, of in splits.items()]
    units = "units" if unit == "row" else f"{unit}s"
    return _table(["", "rows", "documents", units, "annotated", "spans", "marked"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in lines
    )


def _model_name(iteration: int) -> str:
    return f"student {iteration}" if iteration else "teacher"


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds else "-"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def _short(path: str) -> str:
    relative = os.path.relpath(path) if path.startswith("/") else path
    return path if relative.startswith("..") else relative
