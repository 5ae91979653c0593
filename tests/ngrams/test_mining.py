import random

import pytest

import propray
from propray.errors import DataError
from tests import toy

TOPICS = [[f"topic{topic}word{word}" for word in range(30)] for topic in range(10)]


def article(rng, topic):
    return " ".join(rng.sample([*rng.choices(toy.PLAIN, k=150), *rng.choices(TOPICS[topic], k=30)], 180))


@pytest.fixture
def mine(fast, folder, encoders):
    def mine(examples, pool=300, **keys):
        rng = random.Random(0)
        keys = {
            "model": {"encoder": encoders["bert"], "max_tokens": 32},
            **{f"data.{role}": rows for role, rows in keys.items()},
        }
        keys["data.train"] = toy.write_jsonl(folder / "examples.jsonl", examples)
        return fast("mined", [article(rng, number % 10) for number in range(pool)], keys, "cpu/from_examples")

    return mine


@pytest.mark.parametrize("label", [None, "sport"])
def test_examples_alone_give_a_model_whose_own_cut_finds_the_topic(mine, label):
    rng, wanted = random.Random(1), label or "match"
    test = [
        {"text": article(rng, n % 10), "label": f"class {n % 10}" if n % 10 else wanted} for n in range(100)
    ]
    result = mine([{"text": article(rng, 0), "label": label} for _ in range(8)], test=test)
    assert result.test["positive"] == wanted and result.test["auc"] > 0.99 and result.test["score"] > 0.8
    assert sorted(propray.load(result.model).labels) == sorted([wanted, "other"])
    assert 24 <= result.iterations[0]["training"]["mined"]["rows_kept"] <= 36


@pytest.mark.parametrize(
    ("labels", "pool", "message"),
    [
        ("aab", 300, "examples of one class"),
        ("aa", 300, "mining needs 3"),
        ("aaa", 20, "Name more of the corpus"),
    ],
)
def test_unusable_input_is_refused(mine, labels, pool, message):
    with pytest.raises(DataError, match=message):
        mine([{"text": f"example {number}", "label": label} for number, label in enumerate(labels)], pool)
