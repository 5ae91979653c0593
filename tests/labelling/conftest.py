import json
import queue
import random
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import propray
from propray.text.hashing import text_hash
from tests import servers, toy

TOPICS = {
    "sport": "goal match striker league referee penalty stadium coach",
    "food": "flour oven butter recipe dough garlic simmer pastry",
    "money": "loan interest bank invoice budget savings credit mortgage",
}
FILLERS = "the a today really about some new very old this that again maybe here our"


def word_vectors(texts):
    """Stands in for an encoder. Each word has a random vector, which is near those of its topic."""

    def vector(word):
        return np.random.default_rng(text_hash(word)).normal(size=32)

    topic_of = {word: name for name, words in TOPICS.items() for word in words.split()}
    words = (text.lower().split() for text in texts.to_pylist())
    sums = np.array([sum(vector(word) + vector(topic_of.get(word, word)) for word in row) for row in words])
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


class Page:
    """Sends the requests that the page sends, to a session that runs in a thread."""

    def __init__(self, address, running=None):
        self.address, self.running = address, running

    def send(self, path, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
        request = urllib.request.Request(urllib.parse.urljoin(self.address, path), data, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def post(self, path, **body):
        status, content = self.send(f"api/{path}", body)
        assert status == 200, content
        return json.loads(content)

    def state(self):
        return json.loads(self.send("api/state")[1])

    def settled(self):
        """The state, once the corpus is read and embedded and the ranking knows every label."""

        def is_settled():
            pool = (state := self.state())["pool"]
            is_embedded = pool["embedded"] == pool["rows"] or pool["problems"]
            return (
                is_embedded and not (pool["isReading"] or pool["isLoading"] or state["isRanking"]) and state
            )

        return servers.wait_until(is_settled, 60, 0.01)

    def row(self):
        return servers.wait_until(lambda: self.post("row")["row"], 60, 0.01)

    def label(self, row, *labels):
        return self.post("label", key=row["key"], labels=labels, previous=row["labels"])["row"]

    def stop(self):
        if not self.running.done():
            self.post("stop")
        return self.running.result(60)


@pytest.fixture
def page_at():
    return Page


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts `propray.label` in this test's folder, and gives its `Page`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pages = []

    def start(*arguments, **options):
        if not {"encoder", "audit"} & options.keys():
            monkeypatch.setattr("propray.labelling.embeddings.load_encoder", lambda *_: (word_vectors, "1"))
            monkeypatch.setattr("propray.labelling.learner.encoder_for", lambda _: "words")
        addresses = queue.Queue()
        running = executor.submit(
            propray.label, *arguments, open_browser=False, on_start=addresses.put, **options
        )
        running.add_done_callback(lambda _: addresses.put(None))
        pages.append(Page(addresses.get(timeout=60) or running.result(), running))
        return pages[-1]

    with ThreadPoolExecutor(4) as executor:
        yield start
        for page in pages:
            page.stop()


@pytest.fixture
def topics(tmp_path):
    """Writes `corpus.jsonl`, in which money is rare, and `classes.txt`. Gives each text's topic."""
    generator, topic_of = random.Random(0), {}
    for name in generator.choices(list(TOPICS), [12, 12, 1], k=300):
        words = generator.sample(TOPICS[name].split(), 3) + generator.sample(FILLERS.split(), 3)
        topic_of[" ".join(generator.sample(words, 6))] = name
    toy.write_jsonl(tmp_path / "corpus.jsonl", [{"text": text} for text in topic_of])
    (tmp_path / "classes.txt").write_text("\n".join(TOPICS))
    return topic_of


@pytest.fixture
def gold_in():
    """Reads a file as `run` does, and gives the pairs of text and labels."""
    from propray import formats
    from propray.recipe.data import Source

    def gold_in(name):
        records = formats.read_labelled(Source(path=[str(name)]))
        return [(row.text, list(row.classes)) for row in records if (row.label, row.labels) != (None, None)]

    return gold_in
