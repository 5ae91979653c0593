"""Selection is tested with an encoder that averages random word vectors, on texts of a few vocabularies."""

import functools
import json
import random

import numpy as np
import pytest

import propray
from propray import api
from propray.backends.local import LocalBackend
from propray.cli.display import results
from propray.controller.plan.plan import make_plan
from propray.pool import candidates, judging, prepare
from propray.recipe.loading import built_in_recipes, load_recipe
from propray.results.pool_findings import overrepresented
from propray.text.hashing import stable_hash
from tests import toy

CLASSES = ("card", "loan", "fee", "rate")


@functools.cache
def vector(word):
    return np.random.default_rng(stable_hash(word, 0, "test")).normal(size=48)


class WordMeans:
    embedded = 0

    def embed(self, texts):
        WordMeans.embedded += len(texts)
        # A word such as "cardxb" means "card", and a little of its own.
        words = [text.split() for text in texts.to_pylist()]
        sums = np.array([sum(vector(w.partition("x")[0]) + vector(w) / 2 for w in one) for one in words])
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(autouse=True)
def word_means(monkeypatch):
    monkeypatch.setattr(judging.Encoder, "_load", lambda self: WordMeans())
    monkeypatch.setattr(prepare, "SLICE_BYTES", 100_000)


def sentence(rng, topics):
    return " ".join(f"{rng.choice(topics)}x{rng.choice('abcdefghijklmnopqrst')}" for _ in range(10))


def tickets(count, seed, weights=None, domain="bank"):
    rng = random.Random(seed)
    labels = rng.choices(CLASSES, weights, k=count) if weights else (CLASSES * count)[:count]
    return [{"text": sentence(rng, [label, label, domain]), "label": label} for label in labels]


def news(count):
    rng = random.Random(9)
    return [{"text": sentence(rng, ["war", "vote", "goal", "rain", "film"])} for _ in range(count)]


def is_ticket(text):
    return any(name in text for name in (*CLASSES, "bank"))


@pytest.fixture
def recipe(toy_recipe, tmp_path):
    def recipe(pool, gold=None, **keys):
        rows = [{"text": row["text"]} for row in pool]
        encoder = load_recipe(toy_recipe).model.encoder
        data = {"train": toy.write_jsonl(tmp_path / "gold.jsonl", gold or tickets(60, 0))}
        if not (tmp_path / "pool.jsonl").exists():
            toy.write_jsonl(tmp_path / "pool.jsonl", rows)
        common = {"backend": "local", "store": tmp_path / "store", "tracking.enabled": False}
        tiny = {"model": {"encoder": encoder, "max_tokens": 32}, "train.steps": 4, "method.student_steps": 4}
        keys = {key.replace("__", "."): value for key, value in keys.items()}
        data["pool"] = tmp_path / "pool.jsonl"
        return load_recipe("cpu/classification", {"data": data, **common, **tiny, **keys})

    return recipe


def selected(recipe):
    pool = make_plan(recipe).with_pool(LocalBackend()).pool
    return pool.texts(0, len(pool)).to_pylist(), pool.report.get("selection")


@pytest.mark.parametrize(("on_task", "off_task"), [(200, 9800), (800, 200)])
def test_the_on_task_rows_are_kept_and_their_share_is_estimated(recipe, on_task, off_task):
    texts, report = selected(recipe(tickets(on_task, 1) + news(off_task)))
    assert sum(map(is_ticket, texts)) > 0.95 * max(on_task, len(texts))
    assert report["on_task_share"] == pytest.approx(on_task / (on_task + off_task), rel=0.06)
    assert all(map(is_ticket, report["kept"])) and report["dropped"]


@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (12, 2, 1, 1)])
def test_a_clean_pool_is_kept_whole_even_if_one_class_fills_it(recipe, weights):
    texts, report = selected(recipe(tickets(1000, 1, weights)))
    assert len(texts) == 1000 and report["on_task_share"] == 1


def test_gold_in_another_style_than_the_pool_still_finds_its_topic(recipe):
    texts, _ = selected(recipe(tickets(300, 1) + news(900), tickets(60, 0, domain="please")))
    assert sum(map(is_ticket, texts)) > 0.9 * max(300, len(texts))


def test_class_names_are_the_queries_without_gold(recipe, tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join(CLASSES))
    keys = {"data__train": None, "method__teacher": {"classes": tmp_path / "classes.txt"}}
    texts, report = selected(recipe(tickets(300, 1) + news(2700), **keys))
    assert sum(map(is_ticket, texts)) > 0.9 * max(300, len(texts)) and report["compared_with"] == "queries"


def test_it_reads_only_as_much_as_it_needs_and_a_larger_run_goes_on_from_there(recipe, monkeypatch):
    monkeypatch.setattr("propray.pool.select.TRAINING_UNITS", 2000)
    monkeypatch.setattr("propray.pool.select._FITTED_CANDIDATES", 2000)
    pool = tickets(6000, 1) + news(14000)
    few, report = selected(recipe(pool, method__silver_size=300))
    assert len(few) >= 300 and report["read_units"] < 6000
    before = WordMeans.embedded
    many, _ = selected(recipe(pool, method__silver_size=2500))
    assert len(many) >= 2500 and many[: len(few)] == few
    assert WordMeans.embedded - before < 10_000


def test_a_scan_that_is_killed_goes_on_with_the_slices_that_are_left(recipe, monkeypatch):
    pool, written, write = tickets(200, 1) + news(5800), [], candidates.write_kept_rows

    def write_and_die_once(folder, number, rows):
        write(folder, number, rows)
        written.append(number)
        if len(written) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(candidates, "write_kept_rows", write_and_die_once)
    with pytest.raises(KeyboardInterrupt):
        selected(recipe(pool))
    texts, _ = selected(recipe(pool))
    assert len(written) == len(set(written)) > 3 and sum(map(is_ticket, texts)) > 190


def test_any_text_is_on_task_for_a_class_that_means_everything_else(recipe):
    gold = [{**row, "label": "urgent" if row["label"] == "fee" else "not urgent"} for row in tickets(60, 0)]
    texts, report = selected(recipe(tickets(100, 1) + news(3900), gold, method__silver_size=1000))
    assert len(texts) == 1000 and sum(map(is_ticket, texts)) > 90
    assert (report["on_task_share"], report["everything_else"]) == (1, "the class not urgent")


def test_a_pool_with_nothing_on_task_trains_no_student_and_says_why(recipe, tmp_path):
    result = propray.run(
        recipe([{"text": "<b>war</b> " + row["text"]} for row in news(600)]), output=tmp_path / "run"
    )
    assert [entry["role"] for entry in result.iterations] == ["teacher"]
    assert "Nothing among 600 units" in results.run(json.loads((tmp_path / "run/result.json").read_text()))
    page = (tmp_path / "run/report.html").read_text()
    assert "Nothing among 600 units" in page and "&lt;b&gt;war" in page


def test_check_and_a_run_give_the_share_and_the_student_learns_only_the_kept_rows(recipe, tmp_path):
    loaded = recipe(tickets(150, 1) + news(450))
    result = propray.run(loaded, output=tmp_path / "run")
    assert (
        result.iterations[1]["silver"]["rows"]
        == result.pool["selection"]["units"]
        == pytest.approx(150, abs=8)
    )
    checked = api.check_recipe(str(tmp_path / "run/recipe.yaml"))
    assert checked["pool"]["selection"]["on_task_share"] == pytest.approx(0.25, abs=0.02)


def test_stored_recipes_the_papers_and_distillation_use_the_whole_pool(recipe, tmp_path):
    (tmp_path / "stored.yaml").write_text("format: 1\nmethod: {iterations: 1}")
    (tmp_path / "own.yaml").write_text("method: {iterations: 1}")
    assert [load_recipe(tmp_path / name).method.select for name in ("stored.yaml", "own.yaml")] == [
        "all",
        "auto",
    ]
    for name in built_in_recipes():
        method = load_recipe(name).method
        if any(
            word in name for word in ("span_id", "fragment", "sentence", "technique", "distil", "co_train")
        ):
            assert method.select == "all", name
    texts, report = selected(recipe(tickets(100, 1) + news(400), method__select="all"))
    assert len(texts) == 500 and report is None


def test_a_class_that_gathers_the_silver_is_named():
    gold = dict.fromkeys("abcdefghij", 5)
    assert overrepresented({**dict.fromkeys(gold, 60), "c": 460}, gold) == [
        {"label": "c", "silver": 0.46, "gold": 0.1}
    ]
    assert not overrepresented({**dict.fromkeys(gold, 60), "c": 200}, gold)
