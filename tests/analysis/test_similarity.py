import json
import random

import pytest

from propray import DataError, Record
from propray.analysis.similarity import similarity_of


def text(words, seed):
    rng = random.Random(seed)
    return [
        Record(str(n), "The " + " ".join(rng.choices(words, k=30)) + ".", str(n // 10)) for n in range(200)
    ]


def test_the_divergence_runs_from_none_to_one_and_names_the_words():
    sets = {"a": text(["road", "town"], 0), "b": text(["road", "school"], 1), "c": text(["vile"], 2)}
    found = {
        (*comparison["sets"], comparison["halves_by"]): comparison
        for comparison in similarity_of(sets)["comparisons"]
    }
    assert found["a", "a", "sentence"]["divergence"] < 0.001 > found["a", "a", "document"]["divergence"]
    assert found["a", "b", None]["divergence"] == pytest.approx(0.5, abs=0.02)
    assert (
        found["a", "c", None]["divergence"] == pytest.approx(1)
        and found["c", "c", "sentence"]["lowest_p"] == 1
    )
    assert [words[0] for words in found["a", "b", None]["words"]] == ["town", "school"]


def test_too_little_text_is_refused():
    with pytest.raises(DataError, match="has 2 sentences"):
        similarity_of({"a": text(["road"], 0)[:2]})


def test_halves_of_the_real_sentences_are_closer_than_train_and_dev_and_those_than_tweets(command, real_data):
    sets = ["nlp4if2019/train-labels-SLC", "nlp4if2019/dev-articles", "wnut17/wnut17train.conll"]
    found = json.loads(command("analyze", "similarity", *(real_data / name for name in sets), "--json")[1])
    train = [comparison for comparison in found["comparisons"] if comparison["sets"][0] == "train-labels-SLC"]
    by_sentence, by_article, dev, tweets = (comparison["divergence"] for comparison in train)
    assert by_sentence < by_article and by_sentence < dev < tweets
