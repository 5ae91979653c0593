"""Scores the default CPU recipes with few labels, beside the frozen baseline, the teacher and the control.

    python benchmarks/few_labels.py DATA [--sets banking77 trec] [--seeds 0 1 2] [--tune] [--set KEY=VALUE]...

Each set is a folder in DATA with `few.*` as gold, `pool.csv`, `full.*` and `test.*`. With `--tune`, the test
files are not read: models are scored on rows of `full.*` that are not in `few.*`, and those leave the pool.
Running it again resumes, but then the minutes say nothing.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import propray
from propray import formats
from propray.recipe.data import Source
from propray.recipe.loading import parse_overrides
from propray.text.hashing import stable_hash

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SETS = {
    "banking77": ("cpu/classification", "accuracy", "csv"),
    "ag-news": ("cpu/classification", "accuracy", "csv"),
    "trec": ("cpu/classification", "accuracy", "csv"),
    "mit-movie": ("cpu/entities", "exact", "conll"),
}
TUNING_ROWS = 1200
COLUMNS = ("baseline", "teacher", "control", "student", "result", "gain", "minutes")


def write_tuning_set(few: Path, full: Path, target: Path) -> Path:
    """Write a fixed sample of the rows of `full` that are not in `few`."""
    gold = {record.text for record in formats.read_labelled(Source(path=[str(few)]))}
    others = [record for record in formats.read_labelled(Source(path=[str(full)])) if record.text not in gold]
    sample = sorted(others, key=lambda record: stable_hash(record.text, 0, "tune"))[:TUNING_ROWS]
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(json.dumps(record.to_dict()) + "\n" for record in sample), encoding="utf-8")
    return target


def run_once(recipe: str, keys: dict[str, Any], output: Path, control: bool) -> dict[str, float | None]:
    """Time a default run, add its control, and return the figures of the table."""
    started = time.perf_counter()
    result = propray.run(recipe, keys, output=output)
    minutes = (time.perf_counter() - started) / 60
    if control:
        result = propray.run(recipe, {**keys, "method.control": True}, output=output)
    teacher, student = result.iterations[0], result.iterations[-1]
    entries = {
        "baseline": result.baseline,
        "teacher": teacher,
        "control": student["control"],
        "student": student,
        "result": result.iterations[result.best_iteration],
    }
    return {name: entry and 100 * entry["test"]["score"] for name, entry in entries.items()} | {
        "minutes": minutes
    }


def mean_row(runs: list[dict[str, Any]]) -> dict[str, Any]:
    row = {name: fmean(run[name] for run in runs) for name in runs[0] if runs[0][name] is not None}
    return row | {"gain": row["student"] - max(row["teacher"], row.get("control", 0))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--no-control", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", type=Path, default=Path("runs/few-labels"))
    arguments = parser.parse_args()

    rows = {}
    for name in arguments.sets:
        recipe, metric, suffix = SETS[name]
        few, full, test = (arguments.data / name / f"{part}.{suffix}" for part in ("few", "full", "test"))
        if arguments.tune:
            test = write_tuning_set(few, full, arguments.output / f"{name}-tuning.jsonl")
        keys = {
            "data": {"train": few, "test": test, "pool": arguments.data / name / "pool.csv"},
            "model.encoder": ENCODER,
            "metric": metric,
            **parse_overrides(arguments.set),
        }
        rows[name] = mean_row(
            [
                run_once(
                    recipe,
                    {**keys, "seed": seed},
                    arguments.output / f"{name}-{seed}",
                    not arguments.no_control,
                )
                for seed in arguments.seeds
            ]
        )
    print("| Set | " + " | ".join(map(str.capitalize, COLUMNS)) + " |\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, row in rows.items():
        cells = (f"{row[column]:.1f}" if column in row else "" for column in COLUMNS)
        print(f"| {name}, {SETS[name][1]} | {' | '.join(cells)} |")
    worst_loss = max(0, *(row["teacher"] - row["student"] for row in rows.values()))
    print(f"\nMean gain from the silver: {fmean(row['gain'] for row in rows.values()):.1f}")
    print(f"Worst loss to the teacher: {worst_loss:.1f}")


if __name__ == "__main__":
    main()
