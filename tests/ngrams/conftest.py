import random

import pytest

import propray
from tests import toy

QUIET = {"backend": "local", "tracking.enabled": False, "tag.precision": "fp32"}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ngrams")


@pytest.fixture(scope="session")
def fast(folder):
    """Runs a recipe on one store. The keys are dotted, and `texts` become the pool."""

    def run(name, texts, keys, recipe="cpu/fast"):
        pool = toy.write_jsonl(folder / f"{name}.jsonl", [{"text": text} for text in texts])
        keys = {**QUIET, "store": folder / "store", "data.pool": pool, **keys}
        return propray.run(recipe, keys, output=folder / name)

    return run


@pytest.fixture(scope="session")
def terms(folder):
    (folder / "terms.csv").write_text("term,label\nvile crooks,toxic\ndisaster,toxic\nschool,local\n")
    return folder / "terms.csv"


@pytest.fixture(scope="session")
def texts():
    """Plain sentences, of which a third have a school and one in a hundred an insult."""
    rng = random.Random(0)
    words = [word for word in toy.PLAIN if word != "school"] + [f"word{number}" for number in range(50)]
    extras = rng.choices(["", "school", "disaster", "vile crooks"], [66, 33, 0.5, 0.5], k=4000)
    return [" ".join([*rng.choices(words, k=4), extra, *rng.choices(words, k=4)]) for extra in extras]


@pytest.fixture(scope="session")
def student(fast, terms, texts):
    teacher = {"terms": terms, "unmatched": "other"}
    return fast("student", texts, {"method": {"teacher": teacher, "silver_size": 500}})
