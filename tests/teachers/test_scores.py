"""A language model as the teacher of a regression recipe."""

import json
import math

import pyarrow.parquet as pq
import pytest

import propray
from propray.errors import ConfigError, DataError
from propray.models.teachers.prompts import Prompt, Reply
from tests import toy
from tests.chat_server import chat_server, text_of

PROMPT = Prompt.for_scores("Count the disasters.", [0, 10], "", [])


def rating(text):
    return round(5 * text.count("disaster") / len(text.split()))


@pytest.fixture
def teacher(tmp_path):
    (tmp_path / "rubric.txt").write_bytes(b"\xef\xbb\xbf0: no disaster.\r\n5: nothing but disasters.\r\n")
    return {"rubric": tmp_path / "rubric.txt", "llm": {"url": "http://127.0.0.1:9/v1", "model": "stub-1"}}


def test_a_rubric_and_a_corpus_give_a_filtered_corpus(teach, teacher, tmp_path):
    def answer(body):
        return (
            "No idea." if text_of(body).startswith("town") else json.dumps({"score": rating(text_of(body))})
        )

    corpus = toy.write_jsonl(tmp_path / "corpus.jsonl", [{"text": one.text} for one in toy.rated(200, 1)])
    test = [
        {"text": text, "score": rating(text)}
        for text in ["town road", *(one.text for one in toy.rated(15, 2))]
    ]
    other = {"data.pool": corpus, "data.test": toy.write_jsonl(tmp_path / "test.jsonl", test)}
    with chat_server(answer) as server:
        teacher["llm"]["url"] = server.url
        result = teach("scores_from_llm", teacher, {**other, "method.silver_size": 80, "train.lr": 1e-4})
    first, student = result.iterations
    assert "0: no disaster.\n5: nothing but disasters." in server.bodies[0]["messages"][0]["content"]
    assert server.bodies[0]["response_format"]["json_schema"]["schema"]["properties"]["score"]["enum"] == [
        *range(6)
    ]
    assert 0 < student["silver"]["unlabelled"] == 80 - student["training"]["examples"]["silver"]
    assert 0 < first["test"]["mae"] < 0.5 and student["test"]["spearman"] > 0.8

    propray.tag(corpus, tmp_path / "kept.parquet", model=result.model, keep=["score>3.5"], backend="local")
    kept = [rating(text) for text in pq.read_table(tmp_path / "kept.parquet")["text"].to_pylist()]
    assert len(kept) > 20 and min(kept) >= 3


@pytest.mark.parametrize(
    ("content", "score"),
    [
        ('{"score": 3}', 3),
        ('```json\n{"score": "2.5"}\n```', 2.5),
        ("4", 4),
        ("It has 2 sections.\n**Educational score:** 3/10", 3),
        ('<think>{"score": 1}</think>{"score": 0}', 0),
        ('{"score": 11}', None),
        ('{"score": -1}', None),
        ('{"score": true}', None),
        ("It was written in 9", None),
    ],
)
def test_a_score_is_read_only_where_it_is_clear_and_on_the_scale(content, score):
    assert PROMPT.read(Reply(content)) == score


def test_log_probabilities_give_the_expected_score():
    rivals = {" 9": math.log(0.5), " 8": math.log(0.2), " 1": math.log(0.1), " high": math.log(0.2)}
    reply = Reply('{"score": 9}', [('{"score":', {}), (" 9", rivals), ("}", {})])
    assert PROMPT.read(reply) == pytest.approx((9 * 0.5 + 8 * 0.2 + 10 * 0.1) / 0.8)
    two_digits = Reply('{"score": 10}', [('{"score": ', {}), ("1", {"1": 0}), ("0", {"0": 0}), ("}", {})])
    assert PROMPT.read(two_digits) == 10


def test_a_teacher_that_lacks_a_rubric_or_does_not_fit_the_gold_is_refused(teach, teacher, tmp_path):
    with pytest.raises(ConfigError, match=r"method\.teacher\.rubric=FILE"):
        teach("scores_from_llm", {"llm": teacher["llm"]})
    with pytest.raises(ConfigError, match="the lowest and the highest"):
        teach("scores_from_llm", {**teacher, "scale": [5, 0]})
    with pytest.raises(DataError, match="on one scale"):
        teach(
            "scores_from_llm", teacher, {"data.test": toy.write_jsonl(tmp_path / "t.jsonl", toy.rated(9, 1))}
        )
    (tmp_path / "rubric.txt").write_text("\n")
    with pytest.raises(DataError, match="is empty"):
        teach("scores_from_llm", teacher)
