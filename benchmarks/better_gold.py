"""Measures the two ways to better gold: labelling the right rows next, and finding wrong labels.

    python benchmarks/better_gold.py review DATA/banking77 [--rounds 3] [--rows 150] [--random 450 900]
    python benchmarks/better_gold.py flipped DATA/banking77 [--rows 600] [--flipped 30]

The folder holds `few.csv`, `pool.csv`, `test.csv`, and `full.csv` with the pool's labels. Every model is the
default `cpu/classification`, trained on all of its gold and on no silver. Running it again resumes.

review: labels the rows that `export review` chooses, beside as many random rows. Each round tags the pool,
    exports a sheet, fills it in from `full.csv` and trains again.
flipped: flips some labels of a sample, and counts how many of them `analyze labels` ranks first. Beside it
    are two sorts by the probability of the gold label that a user might write: with the run's own model, and
    with a cross-validated logistic regression on the frozen encoder.
"""

import argparse
import csv
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import propray
from propray import api
from propray.models.embedder import Embedder

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Rows = Sequence[dict[str, str]]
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


def review(arguments: argparse.Namespace) -> None:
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


def flipped_sample(rows: Rows, size: int, count: int, seed: int) -> tuple[Rows, set[int]]:
    """Return a sample in which `count` rows have another label at random, and those rows' positions."""
    rng, labels = random.Random(seed), {row["label"] for row in rows}
    sample = [{"id": str(index), **row} for index, row in enumerate(rng.sample(rows, size))]
    flipped = rng.sample(range(size), count)
    for index in flipped:
        sample[index]["label"] = rng.choice(sorted(labels - {sample[index]["label"]}))
    return sample, set(flipped)


def by_own_model(run: Path, rows: Rows) -> list[int]:
    predicted = propray.load(run).predict([row["text"] for row in rows])
    return np.argsort(
        [(record.probs or {})[row["label"]] for record, row in zip(predicted, rows, strict=True)]
    ).tolist()


def by_frozen_encoder(rows: Rows) -> list[int]:
    vectors = Embedder(ENCODER, max_tokens=128).embed(pa.array([row["text"] for row in rows]))
    _, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    model = LogisticRegression(C=100, max_iter=1000)
    probs = cross_val_predict(model, vectors, labels, cv=KFold(5), method="predict_proba")
    return np.argsort(probs[np.arange(len(rows)), labels]).tolist()


def flip(arguments: argparse.Namespace) -> None:
    found: dict[str, list[int]] = {}
    for seed in arguments.seeds:
        rows, flipped = flipped_sample(
            read_csv(arguments.data / "full.csv"), arguments.rows, arguments.flipped, seed
        )
        gold, run = write_csv(arguments.output / f"gold-{seed}.csv", rows), arguments.output / f"run-{seed}"
        keys = {**KEYS, "data.train": gold, "seed": seed, "store": arguments.output / "store"}
        propray.run("cpu/classification", keys, output=run)
        rankings = {
            "`analyze labels`": [int(suspect["id"]) for suspect in api.analyze_labels(run)["suspects"]],
            "The run's own model": by_own_model(run, rows),
            "Cross-validated logistic regression": by_frozen_encoder(rows),
        }
        for name, ranking in rankings.items():
            found.setdefault(name, []).append(len(flipped & set(ranking[: len(flipped)])))
            print(f"Seed {seed}, {name}: {found[name][-1]}", flush=True)
    print(f"\n| Ranking | Flipped rows in the first {arguments.flipped} | By seed |\n|---|---|---|")
    for name, counts in found.items():
        print(f"| {name} | {fmean(counts):.1f} | {', '.join(map(str, counts))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    reviewing, flipping = commands.add_parser("review"), commands.add_parser("flipped")
    for command, measure, rows in ((reviewing, review, 150), (flipping, flip, 600)):
        command.set_defaults(measure=measure)
        command.add_argument("data", type=Path)
        command.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
        command.add_argument("--rows", type=int, default=rows)
        command.add_argument("--output", type=Path, default=Path("runs/better-gold", measure.__name__))
    reviewing.add_argument("--rounds", type=int, default=3)
    reviewing.add_argument("--random", nargs="+", type=int, default=[450, 900], help="numbers of random rows")
    flipping.add_argument("--flipped", type=int, default=30)
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
