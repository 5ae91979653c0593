"""Labels the rows that `export review` chooses, round by round, beside as many random rows.

    python benchmarks/active_learning.py DATA [--seeds 0 1 2] [--rounds 3] [--rows 150] [--random 450 900]

DATA is a folder with `few.csv` as the first gold, `pool.csv`, `full.csv` with the pool's labels, and
`test.csv`. Each round tags the pool with the latest model, exports a sheet, fills it in from `full.csv` and
trains again. Every model is the default `cpu/classification`, trained on all of its gold and on no silver.
Running it again resumes.
"""

import argparse
import csv
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import propray
from propray import api

KEYS = {"backend": "local", "tracking.enabled": False, "data.dev_share": 0, "data.test_share": 0}


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path: Path, rows: Sequence[Mapping[str, str]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def train(gold: Sequence[Path], seed: int, output: Path) -> Path:
    keys = {**KEYS, "data.train": list(gold), "seed": seed, "store": output.parent / "store"}
    propray.run("cpu/classification", keys, output=output)
    return output


def accuracy(run: Path, test: Sequence[Mapping[str, str]]) -> float:
    predicted = propray.load(run).predict([row["text"] for row in test])
    return 100 * fmean(record.label == row["label"] for record, row in zip(predicted, test, strict=True))


def label_chosen_rows(data: Path, seed: int, rounds: int, rows: int, folder: Path) -> Path:
    """Go through the rounds, and return the last run."""
    answers = {row["text"]: row["label"] for row in read_csv(data / "full.csv")}
    gold = [data / "few.csv"]
    run = train(gold, seed, folder / "chosen-0")
    for number in range(1, rounds + 1):
        tagged, sheet = folder / f"tagged-{number}", folder / f"sheet-{number}.csv"
        if not sheet.exists():
            propray.tag(data / "pool.csv", tagged, model=run, backend="local")
            api.export_review(tagged, sheet, rows=rows, gold=run)
        gold.append(write_csv(sheet, [{**row, "label": answers[row["text"]]} for row in read_csv(sheet)]))
        run = train(gold, seed, folder / f"chosen-{number}")
    return run


def label_random_rows(data: Path, seed: int, rows: int, folder: Path) -> Path:
    """Train on the first gold and on random other rows, and return the run."""
    labelled = {row["text"] for row in read_csv(data / "few.csv")}
    others = [row for row in read_csv(data / "full.csv") if row["text"] not in labelled]
    random.Random(seed).shuffle(others)
    added = write_csv(folder / f"random-{rows}.csv", others[:rows])
    return train([data / "few.csv", added], seed, folder / f"random-{rows}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--random", nargs="+", type=int, default=[450, 900], help="Numbers of random rows.")
    parser.add_argument("--output", type=Path, default=Path("runs/active-learning"))
    arguments = parser.parse_args()
    data, rounds, test = arguments.data, arguments.rounds, read_csv(arguments.data / "test.csv")

    scores: dict[str, list[float]] = {}
    for seed in arguments.seeds:
        folder = arguments.output / f"seed-{seed}"
        runs = {
            f"{rounds * arguments.rows} chosen": label_chosen_rows(
                data, seed, rounds, arguments.rows, folder
            ),
            **{f"{rows} random": label_random_rows(data, seed, rows, folder) for rows in arguments.random},
        }
        for name, run in runs.items():
            scores.setdefault(name, []).append(accuracy(run, test))
            print(f"Seed {seed}, {name}: {scores[name][-1]:.2f}", flush=True)
    print("\n| Rows added | Mean accuracy | By seed |\n|---|---|---|")
    for name, figures in scores.items():
        print(f"| {name} | {fmean(figures):.1f} | {', '.join(f'{figure:.1f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
