"""Scores `cpu/regression` on a graded target, beside ridge regression, the teacher and the control.

    python benchmarks/regression.py PTC POOL [--rows 60 600] [--seeds 0 1 2] [--tune] [--set KEY=VALUE]...

PTC is the folder of `propray fetch ptc`, and POOL is unlabelled news. The target is the percentage of a
sentence's characters that PTC's annotators marked as propaganda. The gold is a sample of the training
articles' sentences, and the test set is a sample of the dev articles'. With `--tune` the dev articles are not
read, and a fifth of the training articles is scored in their place. Running it again resumes.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import propray
from propray import formats
from propray.recipe.data import Source
from propray.recipe.loading import parse_overrides
from propray.text.hashing import stable_hash
from propray.text.units import units

TEST_ROWS = 2000
MIN_WORDS = 5


def scored_sentences(labels: Path) -> list[dict[str, Any]]:
    """Return the sentences of a PTC split with their scores, in a fixed random order."""
    rows = []
    for article in formats.read_labelled(Source(path=[str(labels)])):
        marked = {position for span in article.spans or () for position in range(span.start, span.end)}
        for start, end in units(article.text, "sentence"):
            text, share = article.text[start:end], fmean(place in marked for place in range(start, end))
            if len(text.split()) >= MIN_WORDS:
                rows.append(
                    {"id": f"{article.id}:{start}", "doc_id": article.id, "text": text, "score": 100 * share}
                )
    return sorted(rows, key=lambda row: stable_hash(row["id"], 0, "regression"))


def gold_and_test(ptc: Path, tune: bool) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    train = scored_sentences(ptc / "train-task-si.labels")
    if not tune:
        return train, scored_sentences(ptc / "dev-task-si.labels")[:TEST_ROWS]
    held_out = {row["doc_id"] for row in train if stable_hash(row["doc_id"], 0, "tune") % 5 == 0}
    test = [row for row in train if row["doc_id"] in held_out]
    return [row for row in train if row["doc_id"] not in held_out], test[:TEST_ROWS]


def write_rows(rows: Sequence[dict[str, Any]], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def test_scores(result: propray.Result) -> dict[str, dict[str, float]]:
    teacher, last = result.iterations[0], result.iterations[-1]
    entries = {
        "ridge": result.baseline,
        "teacher": teacher,
        "control": last["control"],
        "student": last if last is not teacher else None,
    }
    return {name: entry["test"] for name, entry in entries.items() if entry}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ptc", type=Path)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[60, 600])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", type=Path, default=Path("runs/regression"))
    arguments = parser.parse_args()

    gold, test = gold_and_test(arguments.ptc, arguments.tune)
    folder = arguments.output / ("tune" if arguments.tune else "test")
    lines = ["| Gold rows | Model | Spearman | MAE |", "|---|---|---|---|"]
    for rows in arguments.rows:
        keys = {
            "data.train": write_rows(gold[:rows], folder / f"gold-{rows}.jsonl"),
            "data.test": write_rows(test, folder / "test.jsonl"),
            "data.pool": arguments.pool,
            "data.unit": "sentence",
            "method.control": True,
            **parse_overrides(arguments.set),
        }
        runs = [
            test_scores(
                propray.run("cpu/regression", keys | {"seed": seed}, output=folder / f"{rows}-{seed}")
            )
            for seed in arguments.seeds
        ]
        for model in runs[0]:
            spearman, mae = (fmean(run[model][key] for run in runs) for key in ("spearman", "mae"))
            lines.append(f"| {rows:,} | {model} | {spearman:.3f} | {mae:.2f} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
