"""Results as people read them, on stdout."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from propray.tracking import how_to_open

Figures = Mapping[str, Any]


def run(result: Figures) -> str:
    metric = result["dev"]["metric"]
    tested = result["test"] is not None
    rows = []
    for entry in result["iterations"]:
        drawn, silver, scores = entry["training"]["drawn"], entry["silver"], entry["test"] or entry["dev"]
        rows.append(
            [
                _model_name(entry["iteration"])
                + (" *" if entry["iteration"] == result["best_iteration"] else ""),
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
    if result["mlflow"]:
        lines.append(f"MLflow: {how_to_open(result['mlflow'])}")
    return "\n".join(lines)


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
    return (
        f"{_table(['metric', 'precision', 'recall', 'F1'], rows)}\n\n"
        f"Predicted: {figures['spans']:,} spans, {figures['marked']:.1%} of the text. "
        f"Gold: {figures['gold_spans']:,} spans, {figures['gold_marked']:.1%}."
    )


def data(figures: Figures) -> str:
    text = _splits({"data": figures}, "sentence")
    if figures["labels"]:
        text += "\n\n" + _table(
            ["label", "spans"], [[label, f"{n:,}"] for label, n in figures["labels"].items()]
        )
    return text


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
        *(f"Warning: {warning}" for warning in figures["warnings"]),
        f"{figures['name']} is ready to run.",
    ]
    return "\n\n".join([*parts, "\n".join(verdict)])


def status(figures: Figures) -> str:
    rows = [
        [
            run["id"],
            run["status"],
            f"{run['models_done']}/{run['models']}",
            "-" if run["dev_f1"] is None else f"{run['dev_f1']:.4f}",
            datetime.fromtimestamp(run["updated"]).strftime("%Y-%m-%d %H:%M"),
            _short(run["output"]),
        ]
        for run in figures["runs"]
    ]
    if not rows:
        return f"No runs in {_short(figures['store'])}."
    notes = [f"{run['id']}: {run['detail']}" for run in figures["runs"] if run["detail"]]
    return "\n".join([_table(["run", "status", "models", "best dev F1", "updated", "output"], rows), *notes])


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


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds else "-"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def _short(path: str) -> str:
    relative = os.path.relpath(path)
    return path if "://" in path or relative.startswith("..") else relative
