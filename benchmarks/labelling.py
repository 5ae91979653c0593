"""Drives `propray label` as a person would, with the answers of a labelled data set.

    python benchmarks/labelling.py speed DATA
    python benchmarks/labelling.py banking77 DATA [--seeds 0 1 2] [--no-classes]
    python benchmarks/labelling.py news DATA

DATA holds `few-shot/banking77/`, with `pool.csv`, its labels in `full.csv`, `test.csv` and `classes.txt`, and
`news/`, with JSON Lines of articles that each have a `topic`.

`speed` presses keys in Chromium, on BANKING77's pool among news sentences: once while the pool is being
embedded, and once when all of it is. Every other key comes at once, while the last label is being learned.
`banking77` labels 500 rows, and trains `cpu/classification` on them alone and on as many random rows. The
seed is that of the training and of the random rows. `news` searches for the name of each topic that has 0.9
to 1.1% of the articles, labels ten results, and then 90 of the likeliest rows of that class. Beside that
stand the 100 articles in which the name's words are most frequent.
Embeddings are cached in --output, so a second run is quicker.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import psutil  # type: ignore[import-untyped]
import requests

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.text.units import cut

SEARCH_RESULTS_LABELLED = 10
TIME_TO_NEXT_ROW = """() => {
  window.times = [];
  let pressed;
  addEventListener("keydown", (event) => { pressed = event.timeStamp; }, true);
  new MutationObserver(() => requestAnimationFrame(() => times.push(performance.now() - pressed)))
    .observe(document.getElementById("last"), { childList: true });
}"""


class Session:
    """A running command, and the requests that its page sends."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        self.process, self.address, self._http = (
            process,
            process.stdout.readline().strip(),
            requests.Session(),
        )
        self._http.trust_env = False

    def post(self, path: str, **body: Any) -> Any:
        response = self._http.post(f"{self.address}api/{path}", json=body)
        response.raise_for_status()
        return response.json()

    def wait_until(self, condition: Callable[[Any], object], pause: float = 0.01) -> Any:
        while not condition(state := self._http.get(f"{self.address}api/state").json()):
            if state["pool"]["problems"]:
                sys.exit(state["pool"]["problems"][0])
            time.sleep(pause)
        return state

    def wait_for_ranking(self) -> Any:
        return self.wait_until(lambda state: not state["isRanking"])

    def wait_for_embeddings(self) -> None:
        def is_embedded(state: Any) -> bool:
            pool = state["pool"]
            return pool["embedded"] == pool["rows"] and not (pool["isReading"] or pool["isLoading"])

        self.wait_until(is_embedded, 0.5)

    def answer(self, label_of: Callable[[Any], str]) -> str:
        """Label the next row once the ranking is up to date, as it is after a person has read the row."""
        row = self.post("row")["row"]
        self.wait_for_ranking()
        label = self.post("add-class", name=label_of(row))["name"]
        self.post("label", key=row["key"], labels=[label], previous=row["labels"])
        return label


@contextmanager
def session_on(corpus: Path, labels: Path, cache: Path, *options: object) -> Iterator[Session]:
    labels.unlink(missing_ok=True)
    command = [sys.executable, "-m", "propray", "label", corpus, "--labels", labels, "--no-open", *options]
    models = os.environ.get(
        "HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "HF_HOME": str(models)}
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            yield (session := Session(process))
            session.post("stop")
            process.communicate()
        finally:
            process.kill()


def labels_by_text(path: Path) -> dict[str, str]:
    return {record.text: str(record.label) for record in formats.read_labelled(source_of(path))}


def write_jsonl(path: Path, rows: Sequence[Mapping[str, str]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def speed(arguments: argparse.Namespace) -> None:
    from playwright.sync_api import sync_playwright

    banking = arguments.data / "few-shot/banking77"
    answers, corpus = labels_by_text(banking / "full.csv"), arguments.output / f"pool-{arguments.rows}.jsonl"
    if not corpus.exists():
        articles = formats.read_labelled(source_of(arguments.data / "news"))
        sentences = dict.fromkeys(one.text for article in articles for one in cut(article, "sentence"))
        texts = [*answers, *random.Random(0).sample(list(sentences), arguments.rows - len(answers))]
        write_jsonl(corpus, [{"text": text} for text in random.Random(0).sample(texts, len(texts))])

    table: dict[str, list[str]] = {}
    labels, classes = arguments.output / "speed.jsonl", ["--classes", banking / "classes.txt"]
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as empty:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for cache in (Path(empty), arguments.output):
            tab, started = browser.new_page(), time.perf_counter()
            with session_on(corpus, labels, cache, *classes) as session:
                tab.goto(session.address)
                tab.locator("#answer").wait_for()
                figures = {"From the command to the first row": f"{time.perf_counter() - started:.1f} s"}
                if cache == arguments.output:
                    session.wait_for_embeddings()
                figures |= press_keys(tab, session, answers, arguments.labels)
            tab.close()
            for name, figure in figures.items():
                table.setdefault(name, []).append(figure)
    print(f"| {arguments.rows:,} rows | While embedding | All embedded |\n|---|---|---|")
    print("\n".join(f"| {name} | {' | '.join(figures)} |" for name, figures in table.items()))


def press_keys(tab: Any, session: Session, answers: Mapping[str, str], count: int) -> dict[str, str]:
    """Label rows in the browser, the last quarter from one class's likeliest, and return the figures."""
    tab.evaluate(TIME_TO_NEXT_ROW)
    delays, memory = [], 0
    for number in range(count):
        if number == 3 * count // 4:
            tab.keyboard.type("card_arrival*")
            tab.get_by_text("Likely to be").wait_for()
        tab.locator("#filter").fill(answers.get(tab.locator("#text").text_content(), "none"))
        pressed = time.perf_counter()
        tab.keyboard.press("Enter")
        tab.wait_for_function("count => times.length > count", arg=number)
        if number % 2:
            session.wait_for_ranking()
            delays.append(time.perf_counter() - pressed)
        memory = max(memory, psutil.Process(session.process.pid).memory_info().rss)
    keys = np.percentile(tab.evaluate("times"), [50, 95])
    return {
        "From a key to the next row, median and 95th percentile": "{:.0f} and {:.0f} ms".format(*keys),
        "From a label to a ranking that knows it, the same": "{:.2f} and {:.2f} s".format(
            *np.percentile(delays, [50, 95])
        ),
        "Memory": f"{memory / 1e9:.1f} GB",
    }


def banking77(arguments: argparse.Namespace) -> None:
    data, output = arguments.data / "few-shot/banking77", arguments.output
    answers, test = labels_by_text(data / "full.csv"), labels_by_text(data / "test.csv")
    options = [] if arguments.no_classes else ["--classes", data / "classes.txt"]
    with session_on(data / "pool.csv", chosen := output / "chosen.jsonl", output, *options) as session:
        session.wait_for_embeddings()
        while session.wait_for_ranking()["labelled"] < arguments.labels:
            session.answer(lambda row: answers[row["text"]])

    def accuracy(gold: Path, seed: int) -> float:
        keys = {"backend": "local", "tracking.enabled": False, "store": output / "store", "seed": seed}
        with tempfile.TemporaryDirectory() as folder:
            run = propray.run("cpu/classification", {**keys, "data.train": gold}, output=f"{folder}/run")
            predicted = propray.load(run.model).predict(list(test))
        return 100 * fmean(record.label == test[record.text] for record in predicted)

    scores: dict[str, list[float]] = {"Chosen on the page": [], "At random": []}
    for seed in arguments.seeds:
        drawn = random.Random(seed).sample(list(answers), arguments.labels)
        at_random = write_jsonl(
            output / "random.jsonl", [{"text": one, "label": answers[one]} for one in drawn]
        )
        for figures, gold in zip(scores.values(), (chosen, at_random), strict=True):
            figures.append(accuracy(gold, seed))
    print(f"| {arguments.labels} labels | Mean accuracy | By seed |\n|---|---|---|")
    for name, figures in scores.items():
        print(f"| {name} | {fmean(figures):.1f} | {', '.join(f'{figure:.1f}' for figure in figures)} |")


def news(arguments: argparse.Namespace) -> None:
    corpus = arguments.data / "news"
    articles = formats.read_labelled(source_of(corpus))
    topic_of = {article.id: article.columns["topic"] for article in articles}
    sizes = {
        name: size
        for name, size in Counter(topic_of.values()).items()
        if 9 <= 1000 * size / len(articles) <= 11
    }
    rows = []
    for topic, size in sorted(sizes.items()):
        query = topic.replace("_", " ")

        def label_of(row: Any, topic: str = topic) -> str:
            return topic if topic_of[row["id"]] == topic else "none"

        with session_on(corpus, arguments.output / "news.jsonl", arguments.output) as session:
            session.wait_for_embeddings()
            session.post("add-class", name=topic)
            session.post("focus", kind="search", value=query)
            # The ranking that follows has the query's meaning too, as it does before a person has read a row.
            time.sleep(1)
            given = [session.answer(label_of) for _ in range(SEARCH_RESULTS_LABELLED)]
            session.post("focus", kind="class", value=topic)
            given += [session.answer(label_of) for _ in range(100 - len(given))]
        by_count = sorted(
            articles, key=lambda one: -sum(map(one.text.lower().count, query.split())) / len(one.text)
        )
        rows.append(
            (topic, size, given.count(topic), sum(topic_of[one.id] == topic for one in by_count[:100]))
        )
    print("| Topic | Its articles | Found in 100 labels | By counting the name's words |\n|---|---|---|---|")
    for row in [*rows, ("Mean", *(f"{fmean(column):.1f}" for column in list(zip(*rows, strict=True))[1:]))]:
        print(f"| {' | '.join(map(str, row))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands, options = parser.add_subparsers(required=True), {}
    for measure in (speed, banking77, news):
        options[measure] = command = commands.add_parser(measure.__name__)
        command.add_argument("data", type=Path)
        command.add_argument("--output", type=Path, default=Path("runs/labelling"))
        command.set_defaults(measure=measure)
    options[speed].add_argument("--rows", type=int, default=100_000)
    options[speed].add_argument("--labels", type=int, default=160)
    options[banking77].add_argument("--labels", type=int, default=500)
    options[banking77].add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options[banking77].add_argument(
        "--no-classes", action="store_true", help="Add each class when it comes up."
    )
    arguments = parser.parse_args()
    arguments.output = arguments.output.resolve()
    arguments.output.mkdir(parents=True, exist_ok=True)
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
