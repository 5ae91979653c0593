"""Measures self-training on pools that are mostly about something else.

    python benchmarks/pools.py DATA [CASE]... [--seeds 0 1 2] [--jobs N] [--tune] [--set KEY=VALUE]...
    python benchmarks/pools.py DATA --scan

DATA holds `few-shot/`, `news/`, `ptc2020/` and `nlp4if2019/`. A CASE is a row's name or a pattern, such as
`'banking77 *'`. A mixed pool hides the first rows of a set's `pool.csv` among distinct news sentences of 20
to 200 characters. `alone` has those rows only, and `all` sets `method.select=all`.

For a classifier of several classes, `News` is the share of 2,000 other news sentences that get a label at a
confidence, and at a probability, over 0.5. `Rejected` is the share of off-task queries whose confidence is
under that of 95% of the test rows. `ECE` is the calibration error of the confidence on the test rows, in ten
bins. With `--tune`, rows of `full.*` replace the test set, and the first half of the queries the second.
`--scan` times the n-gram scan, and what the selection adds to a run.
"""

import argparse
import fnmatch
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scores
from material import CORES

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.pool.ngram_scorer import NgramScorer
from propray.recipe.loading import parse_overrides
from propray.text.units import cut

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MIXES = {"0.2%": (300, 149_700), "2%": (3000, 147_000), "20%": (3000, 12_000), "80%": (3000, 750)}
"""The numbers of on-task rows and of news sentences in each mixed pool."""
HELD_OUT_SENTENCES = 2000
ALL = {"method.select": "all"}


@dataclass(frozen=True)
class Case:
    """A row of the table. Without a `mix`, the pool is the one that the keys name."""

    recipe: str
    keys: dict[str, Any]
    mix: tuple[int, int] | None = None


def cases(data: Path, tuning: Path | None) -> dict[str, Case]:
    found = {}
    for name in ("banking77", "ag-news", "trec", "mit-movie"):
        case, sets = scores.CASES[name], data / "few-shot"
        test = (
            scores.tuning_set(case, sets, tuning / f"{name}.jsonl") if tuning else case.file(sets, "test.*")
        )
        splits = {"train": case.file(sets, "few.*"), "test": test, "pool": case.file(sets, "pool.csv")}
        recipe = case.recipe
        keys: dict[str, Any] = {
            "metric": case.metric,
            **{f"data.{role}": path for role, path in splits.items()},
        }
        found[f"{name} clean"] = Case(recipe, keys)
        found[f"{name} clean all"] = Case(recipe, keys | ALL)
        if name in ("banking77", "mit-movie"):
            for share, (rows, sentences) in MIXES.items():
                found[f"{name} {share}"] = Case(recipe, keys, (rows, sentences))
            found[f"{name} 2% all"] = Case(recipe, keys | ALL, MIXES["2%"])
            for rows in (300, 3000):
                found[f"{name} {rows} alone"] = Case(recipe, keys | ALL, (rows, 0))
    ptc = {
        "data.train": data / "ptc2020/train-task-si.labels",
        "data.test": data / "ptc2020/dev-task-si.labels",
    }
    nlp4if = {"data.train": data / "nlp4if2019/train-labels-SLC"}
    for select in ("auto", "all"):
        news = {"data.pool": data / "news", "method.select": select}
        found[f"ptc {select}"] = Case("cpu/span_identification", ptc | news)
        found[f"nlp4if {select}"] = Case("cpu/sentence_classification", nlp4if | news)
    return found


def read_records(path: Path) -> list[propray.Record]:
    return formats.read_labelled(source_of(path))


def news_sentences(data: Path) -> list[str]:
    units = (unit.text for record in read_records(data / "news") for unit in cut(record, "sentence"))
    sentences = sorted({text for text in units if 20 <= len(text) <= 200})
    random.Random(0).shuffle(sentences)
    return sentences


def write_mix(pool: Path, mix: tuple[int, int], sentences: list[str], target: Path) -> Path:
    texts = [record.text for record in read_records(pool)][: mix[0]] + sentences[: mix[1]]
    random.Random(0).shuffle(texts)
    pq.write_table(pa.table({"text": texts}), target)
    return target


def confidence_figures(
    model: propray.Model, test: Path, news: list[str], queries: list[str]
) -> dict[str, Any]:
    def confidences(records: list[propray.Record]) -> np.ndarray:
        return np.array([record.columns["confidence"] for record in records])

    gold, of_news = read_records(test), model.predict(news)
    predicted = model.predict([record.text for record in gold])
    on_task = confidences(predicted)
    is_right = np.array([one.label == truth.label for one, truth in zip(predicted, gold, strict=True)])
    gaps = np.bincount((on_task * 10).astype(int).clip(max=9), on_task - is_right)
    return {
        "News, confidence": 100 * (confidences(of_news) > 0.5).mean(),
        "News, probability": 100 * fmean(max((one.probs or {}).values()) > 0.5 for one in of_news),
        "Rejected": 100 * (confidences(model.predict(queries)) < np.quantile(on_task, 0.05)).mean(),
        "ECE": 100 * np.abs(gaps).sum() / len(gold),
    }


def run_once(case: Case, keys: dict[str, Any], output: Path, news: list[str], queries: list[str]) -> dict:
    result = propray.run(case.recipe, case.keys | keys, output=output)
    selection = (result.pool or {}).get("selection")
    figures = {
        "Teacher": 100 * result.iterations[0]["test"]["score"],
        "Student": 100 * result.iterations[-1]["test"]["score"],
        **({"On-task, %": 100 * selection["on_task_share"]} if selection else {}),
    }
    if case.recipe == "cpu/classification":
        figures |= confidence_figures(propray.load(result.model), case.keys["data.test"], news, queries)
    print(
        f"{output.name}: { ({name: round(float(value), 2) for name, value in figures.items()}) }", flush=True
    )
    return figures


def print_table(rows: dict[str, list[dict[str, float]]]) -> None:
    columns = list(dict.fromkeys(name for runs in rows.values() for name in runs[0]))
    print(f"| Set and pool | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for name, runs in rows.items():
        cells = (f"{fmean(run[one] for run in runs):.1f}" if one in runs[0] else "" for one in columns)
        print(f"| {name} | {' | '.join(cells)} |")


def time_scan(data: Path, keys: dict[str, Any], sentences: list[str], scratch: Path) -> None:
    """Print the scan's rate, and the time of two runs that differ in selecting their 3,000 rows of silver."""
    folder = data / "few-shot/banking77"
    gold, texts = pa.array([record.text for record in read_records(folder / "few.csv")]), pa.array(sentences)
    scorer = NgramScorer.fit(gold, texts[:20_000])
    scorer.scores(texts[:10])
    started = time.process_time()
    scorer.scores(texts)
    print(f"The scan scores {texts.nbytes / 1e6 / (time.process_time() - started):.0f} MB per CPU second.")
    pool = write_mix(folder / "pool.csv", MIXES["2%"], sentences, scratch / "pool.parquet")
    keys = keys | {"data.train": folder / "few.csv", "data.pool": pool, "train.steps": 1}
    for select in ("all", "all", "auto"):
        with tempfile.TemporaryDirectory() as store:
            method = {"select": select, "silver_size": 3000, "min_silver": 0, "student_steps": 1}
            started = time.perf_counter()
            propray.run(
                "cpu/classification", keys | {"method": method, "store": store}, output=f"{store}/run"
            )
            print(f"method.select={select}: {time.perf_counter() - started:.0f} seconds")


def use_threads(count: int) -> None:
    import torch

    torch.set_num_threads(count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=["*"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go side by side")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--scan", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", type=Path, default=Path("runs/pools"))
    arguments = parser.parse_args()
    data, output = arguments.data, arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    shared = {"model.encoder": ENCODER, "backend": "local", "tracking.enabled": False}
    shared |= parse_overrides(arguments.set)
    sentences = news_sentences(data)
    news, sentences = sentences[:HELD_OUT_SENTENCES], sentences[HELD_OUT_SENTENCES:]
    if arguments.scan:
        return time_scan(data, shared, sentences, output)

    queries = [record.text for record in read_records(data / "few-shot/off-task/queries.csv")]
    queries = queries[: len(queries) // 2] if arguments.tune else queries[len(queries) // 2 :]
    every = cases(data, output if arguments.tune else None)
    chosen = {name: every[name] for wanted in arguments.cases for name in fnmatch.filter(every, wanted)}
    context, started = multiprocessing.get_context("spawn"), {}
    with ProcessPoolExecutor(
        arguments.jobs, context, use_threads, (max(1, CORES // arguments.jobs),)
    ) as pool:
        for name, case in chosen.items():
            stem, keys = name.replace(" ", "-").replace("%", ""), dict(shared)
            if case.mix:
                mixed = output / f"{stem}.parquet"
                keys["data.pool"] = write_mix(case.keys["data.pool"], case.mix, sentences, mixed)
            started[name] = [
                pool.submit(
                    run_once,
                    case,
                    keys | {"seed": seed, "store": output / "store"},
                    output / f"{stem}-{seed}",
                    news,
                    queries,
                )
                for seed in arguments.seeds
            ]
    print_table({name: [run.result() for run in runs] for name, runs in started.items()})


if __name__ == "__main__":
    main()
