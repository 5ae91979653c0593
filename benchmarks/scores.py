"""Scores the default CPU recipes with few labels or none, beside their baselines, teachers and controls.

    python benchmarks/scores.py DATA [--cases banking77 trec] [--seeds 0 1 2] [--tune] [--set KEY=VALUE]...

Each data set is a folder in DATA, as `propray fetch banking77` makes one: `few.*` is the gold, `pool.csv` the
pool, and `test.*` is only scored. A case without labels reads `classes.txt` or `terms.csv` in place of the
gold. By default, every case runs whose files are there.

With `--tune`, models are scored on `tune.*`, or else on rows of `full.*` that are not in `few.*`. A set with
neither gives the start of its test set. Running it again resumes, but then the minutes say nothing.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.recipe.loading import parse_overrides
from propray.text.hashing import stable_hash


class Case(NamedTuple):
    """A data set and a recipe. `supervision` is the file that the recipe learns from, and `key` names it."""

    folder: str
    recipe: str
    metric: str
    key: str = "data.train"
    supervision: str = "few.*"

    def file(self, data: Path, pattern: str) -> Path | None:
        return next((data / self.folder).glob(pattern), None)


_CLASS_NAMES = ("cpu/from_class_names", "accuracy", "method.teacher.classes", "classes.txt")
CASES = {
    **{
        name: Case(name, "cpu/classification", "accuracy")
        for name in ("banking77", "ag-news", "trec", "news-french", "news-amharic")
    },
    "nlupp": Case("nlupp", "cpu/classification", "f1"),
    "emobank": Case("emobank", "cpu/regression", "spearman"),
    "mit-movie": Case("mit-movie", "cpu/entities", "exact"),
    "banking77-names": Case("banking77", *_CLASS_NAMES),
    "ag-news-names": Case("ag-news", *_CLASS_NAMES),
    "bc5cdr-terms": Case("bc5cdr", "cpu/from_terms", "exact", "method.teacher.terms", "terms.csv"),
}
TUNING_ROWS = 1200
COLUMNS = ("baseline", "teacher", "control", "student", "result", "gain", "minutes")


def tuning_set(case: Case, data: Path, target: Path) -> Path:
    """Return the file that `--tune` scores, which is written to `target` unless the set has one."""

    def read(pattern: str) -> list[propray.Record]:
        file = case.file(data, pattern)
        return formats.read_labelled(source_of(file)) if file else []

    if own := case.file(data, "tune.*"):
        return own
    gold = {record.text for record in read("few.*")}
    others = [record for record in read("full.*") if record.text not in gold]
    records = sorted(others, key=lambda record: stable_hash(record.text, 0, "tune")) or read("test.*")
    target.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(record.to_dict()) + "\n" for record in records[:TUNING_ROWS])
    target.write_text("".join(lines), encoding="utf-8")
    return target


def run_once(recipe: str, keys: dict[str, Any], output: Path, control: bool) -> dict[str, float]:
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
    scores = {name: 100 * entry["test"]["score"] for name, entry in entries.items() if entry}
    gain = scores["student"] - max(scores["teacher"], scores.get("control", 0))
    return {**scores, "gain": gain, "minutes": minutes}


def score_case(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Return the mean of each figure over the seeds."""
    case, data, output = CASES[name], arguments.data, arguments.output
    if not (supervision := case.file(data, case.supervision)):
        raise SystemExit(f"There is no file {data / case.folder / case.supervision}.")
    test = case.file(data, "test.*")
    keys = {
        case.key: supervision,
        "data.pool": data / case.folder / "pool.csv",
        "data.test": tuning_set(case, data, output / f"{name}-tuning.jsonl") if arguments.tune else test,
        "metric": case.metric,
        **parse_overrides(arguments.set),
    }
    control = case.key == "data.train" and not arguments.no_control
    runs = [
        run_once(case.recipe, {**keys, "seed": seed}, output / f"{name}-{seed}", control)
        for seed in arguments.seeds
    ]
    return {column: fmean(run[column] for run in runs) for column in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--no-control", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", type=Path, default=Path("runs/scores"))
    arguments = parser.parse_args()
    present = [name for name, case in CASES.items() if case.file(arguments.data, case.supervision)]
    if not (names := arguments.cases or present):
        raise SystemExit(f"{arguments.data} holds no data set. `propray fetch banking77` puts one in data/.")

    rows = {name: score_case(name, arguments) for name in names}
    print("| Case | " + " | ".join(map(str.capitalize, COLUMNS)) + " |\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, row in rows.items():
        cells = (f"{row[column]:.1f}" if column in row else "" for column in COLUMNS)
        print(f"| {name}, {CASES[name].metric} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
