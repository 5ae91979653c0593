import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import propray
from propray.backends.local import LocalBackend
from propray.formats.files import discovery
from propray.gold.gold import read_gold
from propray.pool import prepare
from propray.recipe.loading import load_recipe
from propray.records import from_table
from propray.text.hashing import SeenHashes
from tests import toy

ROWS = [{"id": n, "text": f"The first sentence of {n}. The second one of {n}."} for n in range(3000)]


@pytest.fixture
def pool(toy_recipe, tmp_path):
    def pool(rows, wanted=None, **keys):
        path = rows if isinstance(rows, Path) else toy.write_jsonl(tmp_path / "pool.jsonl", rows)
        keys = {f"data.{key.replace('__', '.')}": value for key, value in keys.items()}
        recipe = load_recipe(toy_recipe, {"data.pool": path, **keys})
        data, parts = recipe.data, discovery.parts(recipe.data.pool)
        return prepare.prepare_pool(
            tmp_path / "store", data, parts, read_gold(recipe), wanted, LocalBackend()
        )

    return pool


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(prepare, "SLICE_BYTES", 2000)


def texts(pool, count=None):
    return pool.rows(0, count or len(pool)).read()["text"].to_pylist()


def copies(pool):
    lines = Path(pool.report["near_copies_file"]).read_text().splitlines()
    return {copy["id"]: copy["copy_of"] for copy in map(json.loads, lines)}


def test_a_small_sample_cleans_few_rows_and_a_larger_one_starts_with_it(pool, small_slices, tmp_path):
    path = toy.write_jsonl(tmp_path / "pool.jsonl", ROWS)
    small, large, whole = pool(path, 100), pool(path, 2000), pool(path)
    assert small.report["rows"] == 3000 and small.report["sampled_rows"] < 150
    assert texts(small, 100) == texts(large, 100) and texts(large, 2000) == texts(whole, 2000)
    assert len(set(texts(whole))) == len(whole) == 6000
    assert texts(whole, 6010)[6000:] == texts(whole, 10)


def test_the_order_follows_the_seed_and_not_the_input(pool, small_slices):
    assert texts(pool(ROWS, 50), 50) == texts(pool(ROWS[::-1], 50), 50) != texts(pool(ROWS, 50, seed=1), 50)


def test_units_know_their_place_in_their_document(pool):
    units = from_table(pool(ROWS[:5]).rows(0, 10).read())
    assert all(ROWS[int(u.doc_id)]["text"][u.offset :].startswith(u.text) for u in units)
    assert sorted(unit.offset for unit in units) == [0] * 5 + [25] * 5


def test_each_step_says_what_it_dropped(pool):
    lines = [
        "A good sentence.",
        "A good sentence.",
        "Short.",
        "word " * 500,
        "12 | 34 | 56 | 78",
        "Bad \ufffd bytes.",
    ]
    protected = toy.documents(7, 2, sentences=20)[0].text.splitlines()[0]
    other = " ".join(f"word{n}" for n in range(40))
    prepared = pool([{"text": "\n".join(lines)}, {"text": None}, {"text": f"{other}\n{protected.upper()}"}])
    assert sorted(texts(prepared)) == ["A good sentence.", other]
    report = prepared.report
    assert (report["rows"], report["rejected"], report["units"]) == (2, 1, 2)
    assert report["dropped"] == {"too_short": 1, "too_long": 1, "junk": 2, "protected": 1, "duplicate": 1}
    off = {"min_characters": 0, "max_characters": 9999, "min_letters": 0, "deduplicate": False, "protect": []}
    assert len(pool([{"text": "\n".join(lines)}], clean=off)) == 6


def test_a_pool_that_cleaning_empties_says_why(pool):
    with pytest.raises(propray.DataError, match=r"2 too_short.*data\.clean"):
        pool([{"text": "Yes.\nNo."}])


def test_near_copies_of_dev_and_test_go_and_those_of_train_on_request(pool):
    train, dev, test = toy.documents(1, 1)[0], toy.documents(1, 2, sentences=20)[0], toy.documents(1, 3)[0]
    rows = [
        {"id": "page", "text": "Subscribe to our letter.\n" * 50 + test.text.title().replace(" ", ",  ")},
        {"id": "excerpt", "text": dev.text[200:500]},
        {"id": "gold", "text": train.text},
        *ROWS[:5],
    ]
    assert copies(pool(rows)) == {"page": test.id, "excerpt": dev.id}
    assert copies(pool(rows, clean__protect="train")) == {"gold": train.id}


@given(st.lists(st.lists(st.integers(0, 40))))
def test_seen_gives_what_a_set_would(batches):
    seen, plain = SeenHashes(), set()
    for batch in batches:
        firsts = [n for n, value in enumerate(batch) if value not in plain and not plain.add(value)]
        assert seen.add(np.array(batch, np.uint64)).tolist() == firsts


def test_doubling_the_silver_tags_only_the_new_half(run, work):
    for size in (110, 220):
        run(method__iterations=1, train__steps=2, method__student_steps=2, method__silver_size=size)
        assert sum(len(shard.rows) for shard in work["shards"]) == size


def test_news_loses_its_two_copies_of_ptc_train_articles_and_nothing_else(pool, real_data):
    gold = {name: real_data / f"ptc2020/{name}-task-si.labels" for name in ("train", "dev")}
    protect = ["train", "dev", "test"]
    prepared = pool(
        real_data / "news", train=gold["train"], dev=None, test=gold["dev"], clean__protect=protect
    )
    assert prepared.report["sampled_rows"] == 7000
    assert sorted(copies(prepared).values()) == ["762147609", "787668628"]


def test_the_real_openwebtext_shard_serves_as_a_pool(run, real_data):
    result = run(data__pool=real_data / "openwebtext", train__steps=2, method__iterations=1)
    assert (result.pool["rows"], result.iterations[1]["silver"]["rows"]) == (149, 100)


def test_an_empty_first_slice_does_not_send_the_whole_corpus_through_cleaning(pool, small_slices, tmp_path):
    books = [{"id": n, "text": " ".join(f"Sentence {k} of book {n}." for k in range(45))} for n in range(120)]
    path = toy.write_jsonl(tmp_path / "pool.jsonl", books)
    pools = [pool(path, 100, seed=seed) for seed in range(25)]
    assert any(found.sizes[0] == 0 for found in pools)
    assert max(found.report["sampled_rows"] for found in pools) < 40
