"""Scores the default CPU recipes that need no gold, beside their teachers.

    python benchmarks/no_labels.py DATA [--sets bc5cdr] [--seeds 0 1 2] [--tune] [--set KEY=VALUE]...

Each set is a folder in DATA with `pool.csv`, `test.*`, and `classes.txt` or `terms.csv`. With `--tune`,
models are scored on rows of `full.csv`, or on the start of the test set where that is the only labelled text.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from few_labels import TUNING_ROWS, write_tuning_set

import propray
from propray import formats
from propray.recipe.data import Source
from propray.recipe.loading import parse_overrides

SETS = {
    "ag-news": ("cpu/from_class_names", "classes", "classes.txt", "test.csv", "accuracy"),
    "banking77": ("cpu/from_class_names", "classes", "classes.txt", "test.csv", "accuracy"),
    "bc5cdr": ("cpu/from_terms", "terms", "terms.csv", "test.conll", "exact"),
}


def tuning_set(test: Path, target: Path) -> Path:
    if test.with_name("full.csv").is_file():
        return write_tuning_set(test.with_name("few.csv"), test.with_name("full.csv"), target)
    records = formats.read_labelled(Source(path=[str(test)]))[:TUNING_ROWS]
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(json.dumps(record.to_dict()) + "\n" for record in records), encoding="utf-8")
    return target


def run_once(recipe: str, keys: dict[str, Any], output: Path) -> tuple[float, float, float]:
    """Return the test scores of the teacher and of the student, and the minutes that the run took."""
    started = time.perf_counter()
    teacher, *_, student = propray.run(recipe, keys, output=output).iterations
    minutes = (time.perf_counter() - started) / 60
    return 100 * teacher["test"]["score"], 100 * student["test"]["score"], minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", type=Path, default=Path("runs/no-labels"))
    arguments = parser.parse_args()

    lines = ["| Set | Teacher | Student | Minutes |", "|---|---|---|---|"]
    for name in arguments.sets:
        (recipe, key, file, test_name, metric), folder = SETS[name], arguments.data / name
        test = folder / test_name
        if arguments.tune:
            test = tuning_set(test, arguments.output / f"{name}-tuning.jsonl")
        keys = {
            "data": {"test": test, "pool": folder / "pool.csv"},
            f"method.teacher.{key}": folder / file,
            "metric": metric,
            **parse_overrides(arguments.set),
        }
        runs = [
            run_once(recipe, {**keys, "seed": seed}, arguments.output / f"{name}-{seed}")
            for seed in arguments.seeds
        ]
        means = " | ".join(f"{fmean(column):.1f}" for column in zip(*runs, strict=True))
        lines.append(f"| {name}, {key}, {metric} | {means} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
