"""Flips some labels of a random sample, and counts how many of them `analyze labels` ranks first.

    python benchmarks/wrong_labels.py GOLD.csv [--seeds 0 1 2] [--rows 600] [--flipped 30]

The sample is the only gold of a default `cpu/classification` run. Beside it are two sorts by the probability
of the gold label that a user might write: with the run's own model, and with scikit-learn's cross-validation
of a logistic regression on the frozen encoder. Each figure counts the flipped rows among as many first rows.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow as pa
from active_learning import KEYS, read_csv, write_csv
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import propray
from propray import api
from propray.models.embedder import Embedder

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Rows = Sequence[dict[str, str]]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gold", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--flipped", type=int, default=30)
    parser.add_argument("--output", type=Path, default=Path("runs/wrong-labels"))
    arguments = parser.parse_args()

    found: dict[str, list[int]] = {}
    for seed in arguments.seeds:
        rows, flipped = flipped_sample(read_csv(arguments.gold), arguments.rows, arguments.flipped, seed)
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


if __name__ == "__main__":
    main()
