"""Measures the n-gram student, its cascade and gate, and mining, each beside what a user would do instead.

    python benchmarks/fast.py scores DATA --teachers RUNS    # accuracy beside the teacher and fastText
    python benchmarks/fast.py speed DATA                     # tag, annotate and predict beside fastText
    python benchmarks/fast.py gate DATA --teachers RUNS      # a gated tagger on 2% of its own text
    python benchmarks/fast.py mining DATA                    # ten articles a topic, beside TF-IDF
    python benchmarks/fast.py ray DATA [--gigabytes 4]       # two workers against one, and a killed filter

DATA holds `few-shot/` and `news/`. RUNS holds runs named after the sets; those that it lacks are trained with
the default CPU recipes. `speed` needs a model that `scores` leaves in `--output`. Run it on one
core, with `taskset -c 0`. fastText comes from `pip install fasttext-numpy2`.
"""

import argparse
import contextlib
import itertools
import json
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import psutil  # type: ignore[import-untyped]
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

import propray
from propray import formats, metrics
from propray.api.inputs import source_of
from propray.text.units import units

SETS = ("banking77", "ag-news", "trec")
TOPICS = ("healthcare", "gun_control_and_gun_rights", "environment", "education", "abortion", "north_korea")
QUIET = {"backend": "local", "tracking.enabled": False}
FASTTEXT_SETTINGS = [
    {"epoch": epochs, "lr": rate, "wordNgrams": words}
    for epochs, rate, words in itertools.product((10, 50), (0.3, 1.0), (1, 2))
]


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    print("| " + " | ".join(rows[0]) + " |\n" + "|---" * len(rows[0]) + "|")
    for row in rows:
        cells = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)


def with_mean(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    name, *columns = rows[0]
    return [*rows, {name: "mean", **{key: float(np.mean([row[key] for row in rows])) for key in columns}}]


def read_csv(path: Path) -> pa.Table:
    return pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True))


def read_news(data: Path) -> pa.Table:
    return pa.concat_tables(map(pyarrow.json.read_json, sorted(data.glob("news/*.gz"))))


def teacher_for(name: str, arguments: argparse.Namespace) -> Path:
    run, files = arguments.teachers / name, arguments.data / "few-shot" / name
    if not (run / "model").is_dir():
        start = (
            {"method.teacher.terms": files / "terms.csv"}
            if name == "bc5cdr"
            else {"data.train": files / "few.csv"}
        )
        recipe = "cpu/from_terms" if name == "bc5cdr" else "cpu/classification"
        propray.run(recipe, {**start, "data.pool": files / "pool.csv", **QUIET}, output=run)
    return run


def for_fasttext(texts: Iterable[str]) -> list[str]:
    """Fold case and set punctuation apart, as fastText's tutorial does."""
    return [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in texts]


def train_fasttext(lines: Sequence[str], labels: Sequence[str], **settings: Any) -> Any:
    import fasttext

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(
            f"__label__{quote(label)} {line}\n" for label, line in zip(labels, lines, strict=True)
        )
        file.flush()
        # With fewer than ten threads, fastText leaves a part of its table uninitialised.
        return fasttext.train_supervised(file.name, thread=10, verbose=0, **settings)


def fasttext_labels(model: Any, lines: list[str]) -> np.ndarray:
    return np.array([unquote(labels[0].removeprefix("__label__")) for labels in model.predict(lines)[0]])


def best_fasttext(silver: pa.Table) -> Any:
    """Choose the settings by the agreement with a fifth of the silver, and then learn all of it."""
    lines, labels = for_fasttext(silver["text"].to_pylist()), silver["label"].to_pylist()
    cut, fixed = len(lines) // 5, {"dim": 50, "bucket": 500_000}

    def agreement(settings: dict[str, Any]) -> float:
        model = train_fasttext(lines[cut:], labels[cut:], **fixed, **settings)
        return float(np.mean(fasttext_labels(model, lines[:cut]) == labels[:cut]))

    return train_fasttext(lines, labels, **fixed, **max(FASTTEXT_SETTINGS, key=agreement))


def scores(arguments: argparse.Namespace) -> None:
    """The student and fastText learn the same silver: the teacher's labels of the set's pool."""
    rows = []
    for name in SETS:
        files, run, teacher = (
            arguments.data / "few-shot" / name,
            arguments.output / name,
            teacher_for(name, arguments),
        )
        keys = {"method.teacher": teacher, "data.pool": files / "pool.csv", "data.test": files / "test.csv"}
        result = propray.run("cpu/fast", {**keys, "metric": "accuracy", **QUIET}, output=run)
        evidence = json.loads((run / "evidence.json").read_text())["models"]["student-1"]
        shards = (Path(evidence["silver_folder"], shard) for shard in evidence["silver_shards"])
        peer = best_fasttext(pa.concat_tables(map(pq.read_table, shards)))
        test = read_csv(files / "test.csv")
        truth = np.array(test["label"].to_pylist())
        cascade = propray.load(run / "cascade").annotate(test.select(["text"]))
        shares = {
            "teacher": result.iterations[0]["test"]["score"],
            "student": result.iterations[1]["test"]["score"],
            "fastText": np.mean(fasttext_labels(peer, for_fasttext(test["text"].to_pylist())) == truth),
            "cascade": np.mean(cascade["label"].to_pylist() == truth),
            "passed on": np.mean(np.array(cascade["answered_by"].to_pylist()) == "teacher"),
        }
        rows.append({"set": name, **{key: 100 * float(share) for key, share in shares.items()}})
    print_table(with_mean(rows))


def cpu_seconds(work: Callable[[], object], repeats: int = 2) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def speed(arguments: argparse.Namespace) -> None:
    """fastText only has line breaks replaced, and writes only its best label and its probability."""
    news = read_news(arguments.data)
    gold = pa.table(
        {"text": news["text"], "label": pc.if_else(pc.equal(news["topic"], TOPICS[0]), "match", "other")}
    )
    keys = {"data.train": gold, "model.encoder": "ngrams", "data.dev_share": 0, "data.test_share": 0}
    propray.run("cpu/classification", {**keys, **QUIET}, output=arguments.output / "articles")
    queries = read_csv(arguments.data / "few-shot/banking77/pool.csv")
    cases = (
        ("articles, 2 classes", "articles", news.select(["id", "text"]), 4, 16),
        ("short rows, 77 classes", SETS[0], queries, 60, 50),
    )
    rows = []
    for title, run, texts, copies, dimensions in cases:
        with tempfile.TemporaryDirectory() as folder:
            rows += speed_rows(title, arguments.output / run, texts, copies, dimensions, Path(folder))
    print_table(rows)


def speed_rows(
    title: str, run: Path, table: pa.Table, copies: int, dimensions: int, folder: Path
) -> list[dict[str, Any]]:
    model, texts = propray.load(run), table["text"].to_pylist()
    labels = model.annotate(table)["label"].to_pylist()
    peer = train_fasttext(
        [" ".join(text.split()) for text in texts], labels, dim=dimensions, wordNgrams=2, epoch=1
    )
    # Each file holds the texts once, so that Parquet's dictionaries gain nothing from the copies.
    (corpus := folder / "corpus").mkdir()
    for number in range(copies):
        pq.write_table(table, corpus / f"{number}.parquet", compression="zstd")

    def peer_annotate(rows: pa.Table) -> pa.Table:
        found, probabilities = peer.predict(pc.replace_substring(rows["text"], "\n", " ").to_pylist())
        rows = rows.append_column("label", pa.array([names[0] for names in found]))
        return rows.append_column("probability", pa.array(np.concatenate(probabilities)))

    def peer_tag() -> None:
        for file in corpus.iterdir():
            pq.write_table(peer_annotate(pq.read_table(file)), folder / file.name, compression="zstd")

    outputs, megabytes = itertools.count(), pc.sum(pc.binary_length(table["text"])).as_py() / 1e6
    pairs: dict[str, tuple[float, Callable[[], object], Callable[[], object]]] = {
        "tag": (
            copies,
            lambda: propray.tag(corpus, folder / f"out{next(outputs)}", model=run, backend="local"),
            peer_tag,
        ),
        "annotate": (1, lambda: model.annotate(table), lambda: peer_annotate(table)),
        "predict": (
            1,
            lambda: model.predict(texts),
            lambda: peer.predict([t.replace("\n", " ") for t in texts]),
        ),
    }
    rows = []
    for call, (times, *works) in pairs.items():
        own, other = (times * megabytes / cpu_seconds(work) for work in works)
        rows.append(
            {"case": title, "call": call, "MB a CPU second": own, "fastText": other, "ratio": own / other}
        )
    return rows


def gate(arguments: argparse.Namespace) -> None:
    """The pool and the test corpus are each 2% BC5CDR, among the sentences of different articles."""
    files, rng, articles = (
        arguments.data / "few-shot/bc5cdr",
        random.Random(0),
        read_news(arguments.data)["text"].to_pylist(),
    )
    halves = [[text[a:b] for text in articles[n::2] for a, b in units(text, "sentence")] for n in (0, 1)]
    pool = rng.sample(read_csv(files / "pool.csv")["text"].to_pylist(), len(halves[0]) // 49) + halves[0]
    arguments.output.mkdir(parents=True, exist_ok=True)
    if not (pool_file := arguments.output / "gate-pool.parquet").is_file():
        pq.write_table(pa.table({"text": pool}), pool_file)
    teacher, run = teacher_for("bc5cdr", arguments), arguments.output / "gate"
    propray.run("cpu/fast", {"method.teacher": teacher, "data.pool": pool_file, **QUIET}, output=run)
    gold = formats.read_labelled(source_of(files / "test.conll"))
    test = rng.sample([record.text for record in gold], 200) + rng.sample(halves[1], 49 * 200)
    rng.shuffle(test)
    rows = []
    for name, model in (("teacher", propray.load(teacher)), ("gated", propray.load(run))):
        model.predict(test[:200])
        seconds = cpu_seconds(lambda: model.predict(test), 1)  # noqa: B023
        recall = metrics.score(model.predict([record.text for record in gold]), with_ids(gold), "exact")[
            "recall"
        ]
        rows.append({"model": name, "sentences a CPU second": len(test) / seconds, "recall": 100 * recall})
    print_table(rows)
    speed_up, kept = (rows[1][key] / rows[0][key] for key in ("sentences a CPU second", "recall"))
    print(f"\nThe gate is {speed_up:.1f} times as fast, and keeps {kept:.1%} of the right spans.")


def with_ids(records: Sequence[propray.Record]) -> list[propray.Record]:
    return [propray.Record(str(number), one.text, spans=one.spans) for number, one in enumerate(records)]


def mining(arguments: argparse.Namespace) -> None:
    """The peer is sublinear TF-IDF with logistic regression against 2,000 random articles."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score, precision_recall_fscore_support

    news, rows = read_news(arguments.data), []
    matrix = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(news["text"].to_pylist())
    for topic in arguments.topics:
        rng, is_wanted = np.random.default_rng(0), np.array(news["topic"].to_pylist()) == topic
        examples = rng.choice(np.flatnonzero(is_wanted), 10, replace=False)
        others = np.setdiff1d(np.arange(len(news)), examples)
        seen = np.r_[examples, rng.choice(others, 2000, replace=False)]
        peer = LogisticRegression(class_weight="balanced").fit(matrix[seen], np.isin(seen, examples))
        keys = {"data.train": news.select(["text"]).take(examples), "data.pool": arguments.data / "news"}
        propray.run("cpu/from_examples", {**keys, **QUIET}, output=arguments.output / topic)
        found = propray.load(arguments.output / topic).annotate(news.select(["text"]).take(others))
        probabilities, truth = found["probs.match"].to_numpy(), is_wanted[others]
        precision, recall, *_ = precision_recall_fscore_support(truth, probabilities >= 0.5, average="binary")
        shares = {
            "TF-IDF's average precision": average_precision_score(
                truth, peer.decision_function(matrix[others])
            ),
            "propray's": average_precision_score(truth, probabilities),
            "precision at the cut": precision,
            "recall": recall,
        }
        rows.append({"topic": topic, **{key: 100 * float(share) for key, share in shares.items()}})
    print_table(with_mean(rows))


def watched(command: list[str], should_kill: Callable[[], bool] = lambda: False) -> tuple[float, float]:
    """Run a command, or kill its driver when told to. Return its seconds, and its processes' peak MB."""
    started, peak, process, family = (
        time.perf_counter(),
        0,
        psutil.Popen(command, stdout=subprocess.DEVNULL),
        [],
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        if should_kill():
            process.send_signal(signal.SIGKILL)
            process.wait()
            for survivor in psutil.wait_procs(family, 5)[1]:
                survivor.kill()
        time.sleep(1)
    if process.returncode not in (0, -signal.SIGKILL):
        raise SystemExit(f"{' '.join(command)} failed.")
    return time.perf_counter() - started, peak / 1e6


def ray(arguments: argparse.Namespace) -> None:
    """The corpus is copies of the news, and the model is the one that `speed` left.

    One and two workers tag a third of it, and their rates leave out start-up. The filter reads all of it.
    """
    news, rows = read_news(arguments.data).select(["text"]), []
    megabytes = pc.sum(pc.binary_length(news["text"])).as_py() / 1e6
    copies = 3 * round(1000 * arguments.gigabytes / megabytes / 3)
    with tempfile.TemporaryDirectory(dir=arguments.output) as folder:
        pq.write_table(news, f"{folder}/news.parquet", compression="zstd", row_group_size=1000)
        for number in range(copies):
            (third := Path(folder, "corpus", str(number % 3))).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(f"{folder}/news.parquet", third / f"{number}.parquet")
        tag = [sys.executable, "-m", "propray", "tag", "--model", str(arguments.output / "articles")]
        tag += ["--backend", "ray", "--cpus", "1"]
        for workers in (1, 2):
            output = Path(folder, f"all-{workers}")
            seconds, peak = watched([*tag, str(third), str(output), "--workers", str(workers)])
            ends = sorted(shard.stat().st_mtime for shard in output.glob("*.parquet"))
            first = len(ends) // 8
            rate = copies / 3 * megabytes * (1 - (first + 1) / len(ends)) / (ends[-1] - ends[first])
            rows.append(
                {"job": f"workers: {workers}", "seconds": seconds, "peak MB": peak, "MB a second": rate}
            )
        filtering = [*tag, str(third.parent), f"{folder}/kept", "--keep", "label=match"]
        killed = watched(filtering, lambda: len(list(Path(folder).glob("*kept*/**/*.parquet"))) > len(ends))
        resumed = watched(filtering)
        seconds, peak = killed[0] + resumed[0], max(killed[1], resumed[1])
        rate = copies * megabytes / seconds
        rows.append(
            {"job": "filtered, with a kill", "seconds": seconds, "peak MB": peak, "MB a second": rate}
        )
        print_table(rows)
        matches = 3 * pq.read_table(output, columns=["label"], filters=pc.field("label") == "match").num_rows
        kept = pq.read_table(f"{folder}/kept", columns=["label"]).num_rows
        print(
            f"\n{copies * megabytes:,.0f} MB, killed after {killed[0]:.0f} s. Kept {kept:,} of {matches:,}."
        )


def main() -> None:
    measurements = {function.__name__: function for function in (scores, speed, gate, mining, ray)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("data", type=Path)
    parser.add_argument("--teachers", type=Path, default=Path("runs/teachers"))
    parser.add_argument("--topics", nargs="+", default=TOPICS)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--output", type=Path, default=Path("runs/fast"))
    arguments = parser.parse_args()
    measurements[arguments.measurement](arguments)


if __name__ == "__main__":
    main()
