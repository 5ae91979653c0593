"""The model follows the labels, and chooses the rows."""

import threading
from collections import Counter
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from sklearn.metrics import log_loss

from propray import Record
from propray.labelling.embeddings import encoder_for
from propray.labelling.head import Head, centred
from propray.labelling.learner import Learner
from tests import servers, toy


def test_useful_rows_find_the_rare_class_and_the_curve_counts_earlier_predictions(start, topics):
    page = start("corpus.jsonl", "labels.jsonl")
    were_right = []
    for _ in range(18):
        page.settled()
        row = page.row()
        topic = topics[row["text"]]
        page.post("add-class", name=topic)
        page.settled()
        if probabilities := page.row()["probabilities"]:
            were_right.append(max(probabilities, key=probabilities.get) == topic)
        page.label(row, topic)
    state = page.settled()
    assert Counter(topics.values())["money"] < 0.06 * len(topics)
    assert {one["name"]: one["count"] for one in state["classes"]}["money"] >= 3
    assert state["curve"][-1] == [len(were_right), pytest.approx(np.mean(were_right))]


def test_a_search_and_then_a_class_bring_up_the_rare_rows(start, topics):
    page = start("corpus.jsonl", "labels.jsonl")
    page.settled()
    page.post("add-class", name="wanted")
    row = page.post("focus", kind="search", value="MORTGAGE")["row"]
    assert "mortgage" in row["text"]
    page.label(row, "wanted")
    page.post("focus", kind="class", value="wanted")
    found = []
    for _ in range(6):
        page.settled()
        page.label(row := page.row(), "wanted" if topics[row["text"]] == "money" else "none")
        found.append(row["text"])
    assert {topics[text] for text in found} == {"money"} and not all("mortgage" in text for text in found)


def test_a_wrong_label_is_doubted_and_offered_again_once(start, topics):
    gold = [{"text": text, "label": topic} for text, topic in list(topics.items())[:150]]
    wrong = next(row for row in gold if row["label"] == "food")
    wrong["label"] = "sport"
    page = start("corpus.jsonl", toy.write_jsonl(Path("labels.jsonl"), gold))
    servers.wait_until(lambda: page.settled()["doubted"], 20, 0.01)
    (doubted,) = page.post("answers", doubted=True)["rows"]
    assert (doubted["text"], doubted["objection"]) == (wrong["text"], "suggests food")
    row = page.row()
    for _ in range(20):
        row = page.label(row, topics[row["text"]])
    assert (row["text"], row["labels"]) == (wrong["text"], ["sport"])
    assert page.label(row, "sport")["labels"] is None
    state = page.settled()
    assert (state["doubted"], state["labelled"]) == (0, 170) and state["changedShare"] < 0.02


def test_a_large_corpus_is_sampled_throughout_and_a_search_brings_in_more(start, monkeypatch):
    monkeypatch.setattr("propray.labelling.pool.SAMPLE_ROWS", 200)
    monkeypatch.setattr("propray.labelling.pool._FIRST_ROWS", 10)
    texts = [
        f"{'zebra' if n % 200 == 7 else 'early' if n < 1000 else 'late'} row {n:04}" for n in range(2000)
    ]
    page = start(toy.write_jsonl(Path("corpus.jsonl"), [{"text": text} for text in texts]), "labels.jsonl")
    pool = page.settled()["pool"]
    assert pool["isSampled"] and 150 < pool["rows"] < 260
    page.post("focus", kind="search", value="zebra")
    servers.wait_until(lambda: page.settled()["pool"]["rows"] > pool["rows"], 20, 0.01)
    page.post("focus", kind="search", value="zebra")
    found = []
    for _ in range(10):
        page.post("skip", key=(row := page.row())["key"])
        found.append(row["text"])
    assert sorted(found) == texts[7::200]


def test_embeddings_are_cached_and_without_an_encoder_words_still_serve(start, topics, encoders, monkeypatch):
    options = {"classes": "classes.txt", "encoder": encoders["bert"]}
    page = start("corpus.jsonl", "labels.jsonl", **options)
    page.settled()
    first = page.row()
    assert "model.encoder=" in page.stop()["command"]

    monkeypatch.setattr("propray.models.embedder.Embedder.embed", lambda *_: 1 / 0)
    page = start("corpus.jsonl", "labels.jsonl", **options)
    assert page.settled()["pool"]["problems"] == []
    again = servers.wait_until(lambda: page.post("row", key=first["key"])["row"]["probabilities"], 20, 0.01)
    assert sum(again.values()) == pytest.approx(1)

    page = start("corpus.jsonl", "other.jsonl", encoder="missing-folder/x/y")
    assert "Cannot load the encoder" in page.settled()["pool"]["problems"][0]
    assert "garlic" in page.post("focus", kind="search", value="garlic")["row"]["text"]
    assert page.post("focus", kind="search", value="absent")["row"] is None


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_heads_probabilities_are_calibrated_on_new_rows(multi_label):
    generator = np.random.default_rng(0)
    targets = generator.random((3000, 4)) < 0.3 if multi_label else np.eye(4)[generator.choice(4, 3000)]
    targets = targets.astype(np.float32)
    vectors = 2 + targets @ generator.normal(size=(4, 24)) + 2 * generator.normal(size=(3000, 24))
    vectors = centred(vectors, np.zeros(24)).astype(np.float32)
    no_names = np.zeros((4, 24), np.float32)
    head, held_out = Head.fit("abcd", vectors.mean(0), vectors[:600], targets[:600], no_names, multi_label)
    probabilities, truth = head.probabilities(vectors[600:]).ravel(), targets[600:].ravel()
    assert log_loss(truth, probabilities) < 0.75 * log_loss(truth, np.full_like(truth, truth.mean()))
    is_sure = probabilities > 0.5
    assert probabilities[is_sure].mean() == pytest.approx(truth[is_sure].mean(), abs=0.05)
    assert log_loss(targets[:600].ravel(), held_out.ravel()) == pytest.approx(
        log_loss(truth, probabilities), abs=0.06
    )


def test_the_default_encoder_suits_the_corpus_language():
    english = Record("1", "The minister said on Monday that the new school would open in the spring.")
    french = Record("2", "Le ministre a déclaré lundi que la nouvelle école ouvrirait au printemps.")
    assert "multilingual" not in encoder_for([english] * 20) and "multilingual" in encoder_for([french] * 20)


def test_a_stop_just_before_a_ranking_begins_ends_the_ranking_thread():
    learner = Learner(MagicMock(share=1), MagicMock(), None)
    stopped = learner._stopped

    def stop_as_the_wait_ends(seconds):
        was_stopped = stopped.is_set()
        stopped.set()
        learner._rank_again()
        return was_stopped

    stopped.wait = stop_as_the_wait_ends
    learner.tell(MagicMock())
    thread = threading.Thread(target=learner._keep_ranking, args=(MagicMock(),), daemon=True)
    thread.start()
    thread.join(10)
    assert not thread.is_alive()
