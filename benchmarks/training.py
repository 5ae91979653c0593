"""Measures training speed through `propray run`, as ratios within one run.

    python benchmarks/training.py data/ptc/train-task-si.labels --against OTHER_CHECKOUT
    python benchmarks/training.py data/ptc/train-task-si.labels --types 6 60

The first trains MiniLM with a CRF in this checkout and in another, in turns, and compares examples a second.
The second deals the gold's spans out to so many types, and compares the CPU time and the disk space of a
student: tagging its silver, encoding that, and training on it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import propray
from propray import formats
from propray.api.inputs import source_of

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ARTICLES = 60
_RUN = """
import json, sys, propray
(teacher,) = propray.run("cpu/span_identification", json.loads(sys.argv[1])).iterations
print(teacher["training"]["examples_per_second"])
"""


def write_gold(records: list[propray.Record], types: int, path: Path) -> str:
    """Write the records with their spans dealt out to so many types, or untyped."""
    numbers = count()
    with path.open("w", encoding="utf-8") as file:
        for record in records:
            spans = [
                replace(span, label=f"type {next(numbers) % types}" if types else None)
                for span in record.spans or ()
            ]
            file.write(json.dumps(replace(record, spans=spans).to_dict()) + "\n")
    return str(path)


def examples_per_second(checkout: Path, keys: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _RUN, json.dumps(keys)]
        return float(
            subprocess.check_output(command, cwd=folder, env={**os.environ, "PYTHONPATH": str(checkout)})
        )


def student_cost(keys: dict[str, Any], folder: Path) -> tuple[float, int]:
    """Return the CPU seconds that a student adds to its teacher's run, and the bytes of its silver."""
    keys = {**keys, "store": folder / "store"}
    propray.run("cpu/entities", {**keys, "method.iterations": 0}, output=folder / "teacher")
    started = time.process_time()
    propray.run("cpu/entities", {**keys, "method.iterations": 1}, output=folder / "student")
    silver = folder.glob("store/stages/predict/*/*.parquet")
    return time.process_time() - started, sum(file.stat().st_size for file in silver)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gold", help="texts with spans")
    parser.add_argument("--against", type=Path, help="the folder of another checkout")
    parser.add_argument("--types", type=int, nargs="*", default=[])
    parser.add_argument("--head", default="crf")
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    records = formats.read_labelled(source_of(arguments.gold))
    keys = {
        "backend": "local",
        "tracking.enabled": False,
        "model": {"encoder": ENCODER, "head": arguments.head},
        "train": {"steps": arguments.steps},
    }
    with tempfile.TemporaryDirectory() as scratch:
        data = {"unit": "sentence", "dev_share": 0, "test_share": 0}
        if arguments.against:
            gold = write_gold(records[:ARTICLES], 0, Path(scratch, "gold.jsonl"))
            # A dev set of one article suits checkouts that cannot train without one.
            dev = write_gold(records[ARTICLES : ARTICLES + 1], 0, Path(scratch, "dev.jsonl"))
            run = {**keys, "data": {"train": gold, "dev": dev}, "method.iterations": 0}
            run["train.eval_every"] = arguments.steps
            checkouts = (Path(__file__).resolve().parents[1], arguments.against.resolve())
            rounds = [[examples_per_second(path, run) for path in checkouts] for _ in range(arguments.rounds)]
            ratios = [here / there for here, there in rounds]
            here, there = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{here:.1f} examples a second against {there:.1f}: {statistics.median(ratios):.2f} times "
                f"({min(ratios):.2f} to {max(ratios):.2f})"
            )
        costs = {}
        for types in arguments.types:
            data["train"] = write_gold(records[:ARTICLES], types, Path(scratch, f"{types}.jsonl"))
            data["pool"] = write_gold(records[ARTICLES:], 0, Path(scratch, f"pool-{types}.jsonl"))
            method = {"silver_size": 12 * arguments.steps, "min_silver": 0}
            costs[types] = student_cost({**keys, "data": data, "method": method}, Path(scratch, str(types)))
        for types, (seconds, size) in costs.items():
            first_seconds, first_size = costs[arguments.types[0]]
            print(
                f"{types:3} types: {seconds:.0f} CPU seconds ({seconds / first_seconds:.2f} times), "
                f"{size / 1e6:.2f} MB of silver ({size / first_size:.2f} times)"
            )


if __name__ == "__main__":
    main()
