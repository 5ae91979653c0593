"""Scores the default CPU recipes with few labels or none, beside their baselines, teachers and controls.

    python benchmarks/scores.py DATA [--cases banking77 trec] [--seeds 0 1 2] [--tune] [--set KEY=VALUE]...

Each data set is a folder in DATA, as `propray fetch banking77` makes one: `few.*` is the gold, `pool.csv` the
pool, and `test.*` is only scored. A case without labels reads `classes.txt` or `terms.csv` in place of the
gold. By default, every case runs whose files are there. For the cases with a language model, a server on
loopback replays the labels in `answers.csv`.

With `--tune`, models are scored on `tune.*`, or else on other rows of `full.*` or `answers.csv`. A set of
terms has only a test set, whose start is scored with `--tune`, and the rest without.
Running it again resumes, but then the minutes say nothing.
"""

import argparse
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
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
    requests: int = 0
    """The number of the pool's rows that a language model is asked about."""
    asks_at_random: bool = False

    def file(self, data: Path, pattern: str) -> Path | None:
        return next((data / self.folder).glob(pattern), None)

    def read(self, data: Path, pattern: str) -> list[propray.Record]:
        file = self.file(data, pattern)
        return formats.read_labelled(source_of(file)) if file else []


_CLASS_NAMES = ("cpu/from_class_names", "accuracy", "method.teacher.classes", "classes.txt")
_LANGUAGE_MODEL = ("stance", "cpu/from_llm", "accuracy", "method.teacher.classes", "classes.txt")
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
    "stance-500": Case(*_LANGUAGE_MODEL, requests=500),
    "stance-500-random": Case(*_LANGUAGE_MODEL, requests=500, asks_at_random=True),
    "stance-1000-random": Case(*_LANGUAGE_MODEL, requests=1000, asks_at_random=True),
}
ANSWERS = "answers.csv"
TUNING_ROWS = 1200
COLUMNS = ("baseline", "teacher", "control", "student", "result", "gain", "minutes")


def tuning_set(case: Case, data: Path, target: Path) -> Path:
    """Return the file that `--tune` scores, which is written to `target` unless the set has one."""
    if own := case.file(data, "tune.*"):
        return own
    source, apart = (ANSWERS, "test.*") if case.requests else ("full.*", "few.*")
    left_out = {record.text for record in case.read(data, apart)}
    others = [record for record in case.read(data, source) if record.text not in left_out]
    others.sort(key=lambda record: stable_hash(record.text, 0, "tune"))
    # What is scored leaves the pool, so half of a small set stays.
    return write((others[: len(others) // 2] or case.read(data, "test.*"))[:TUNING_ROWS], target)


def final_set(case: Case, data: Path, target: Path) -> Path | None:
    """Return the test set, without its start if that has chosen the recipe, as it has for terms."""
    if case.key != "method.teacher.terms":
        return case.file(data, "test.*")
    return write(case.read(data, "test.*")[TUNING_ROWS:], target)


def write(records: list[propray.Record], target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(json.dumps(record.to_dict()) + "\n" for record in records), encoding="utf-8")
    return target


@contextmanager
def replaying(answers: list[propray.Record]) -> Iterator[str]:
    """Serve OpenAI's chat API on loopback with each text's label among the answers, and yield the URL."""
    labels = {record.text.strip(): record.label for record in answers}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            message = {"content": json.dumps({"label": labels.get(text.strip())})}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
            )

        def do_GET(self) -> None:
            self.send_error(404)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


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
    errors = {
        f"{name} MAE": entry["test"]["mae"]
        for name, entry in entries.items()
        if entry and "mae" in entry["test"]
    }
    gain = scores["student"] - max(scores["teacher"], scores.get("control", 0))
    return {**scores, **errors, "gain": gain, "minutes": minutes}


def score_case(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Return the mean of each figure over the seeds."""
    case, data, output = CASES[name], arguments.data, arguments.output
    if not (supervision := case.file(data, case.supervision)):
        raise SystemExit(f"There is no file {data / case.folder / case.supervision}.")
    keys = {
        case.key: supervision,
        "data.pool": data / case.folder / "pool.csv",
        "data.test": (tuning_set if arguments.tune else final_set)(
            case, data, output / f"{name}-scored.jsonl"
        ),
        "metric": case.metric,
    }
    control, runs = case.key == "data.train" and not arguments.no_control, []
    with replaying(case.read(data, ANSWERS)) as url:
        for seed in arguments.seeds:
            keys["seed"] = seed
            if case.requests:
                # Under one model name, a run would start from the rows that an earlier one asked about.
                llm = {"url": url, "moved_from": "http://localhost/v1", "model": f"{name}-{seed}"}
                keys["method.teacher.llm"] = llm | ({"rounds": 1} if case.asks_at_random else {})
                keys |= {"method.silver_size": case.requests, "data.seed": seed}
            overrides = keys | parse_overrides(arguments.set)
            runs.append(run_once(case.recipe, overrides, output / f"{name}-{seed}", control))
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
        if errors := [row.get(f"{column} MAE") for column in COLUMNS if "result MAE" in row]:
            print(
                f"| {name}, mae | {' | '.join('' if error is None else f'{error:.3f}' for error in errors)} |"
            )


if __name__ == "__main__":
    main()
