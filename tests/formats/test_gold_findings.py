"""What `check`, `run` and `evaluate` make of gold whose labels are missing or only look different."""

import json
import random
from pathlib import Path

import pytest

import propray
from propray import Record, Span
from propray.gold.gold import read_gold
from propray.recipe.loading import load_recipe
from tests import toy

SPELLINGS = ["Café bar ", "Café bar ", "Café bar", "café bar", "Cafe\u0301 bar", "Café\u00a0bar\u200b"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("text,mood\na,x\n", "no label or span was found"),
        ("text,spans\na,[]\n", "no label or span was found"),
        ("text,label\na,x\nb,X\n", "only one class was found"),
    ],
)
def test_gold_with_nothing_or_one_class_has_a_problem(command, content, problem):
    Path("a.csv").write_text(content)
    out = command("check", "a.csv")[1]
    assert problem in out and "No problems" not in out


def test_check_counts_labels_that_look_alike_as_one(command):
    rows = [{"text": f"t{n}", "label": label} for n, label in enumerate([*SPELLINGS, "other"])]
    _, out, err = command("check", toy.write_jsonl(Path("a.jsonl"), rows), "--json")
    assert json.loads(out)["labels"] == {"Café bar": 6, "other": 1} and r"'Cafe\u0301 bar'" in err


def spelled_records():
    return [Record(f"r{n}", f"word {n}", spans=[Span(0, 4, label)]) for n, label in enumerate(SPELLINGS)]


def test_a_tagger_learns_span_labels_that_look_alike_as_one(tmp_path, capsys):
    toy.write_jsonl(tmp_path / "a.jsonl", spelled_records())
    (tmp_path / "r.yaml").write_text("data: {train: a.jsonl, dev_share: 0, test_share: 0}")
    gold = read_gold(load_recipe(str(tmp_path / "r.yaml")))
    assert {span.label for record in gold.train.records for span in record.spans} == {"Café bar"}
    assert "'Café bar ' (2 times) is read as 'Café bar'" in capsys.readouterr().err


def test_a_model_of_gold_by_character_tags_sentences_as_they_are_written(tmp_path):
    plain, place, draw = "天去看写字走", "上海", random.Random(0)
    sentences = [
        ("".join(draw.choices(plain, k=draw.randint(1, 5))), "".join(draw.choices(plain, k=3)))
        for _ in range(40)
    ]
    (tmp_path / "a.bmes").write_text(
        "\n".join(
            " O\n".join(left) + " O\n上 B-LOC\n海 E-LOC\n" + " O\n".join(right) + " O\n"
            for left, right in sentences
        )
    )
    encoder = toy.save_encoder("roberta", tmp_path / "encoder")
    (tmp_path / "r.yaml").write_text(
        f"""\
backend: local
store: store
tracking: {{enabled: false}}
data: {{train: a.bmes, dev_share: 0, test_share: 0}}
model: {{encoder: {encoder}, max_tokens: 48}}
train: {{steps: 50, batch_size: 8, lr: 1e-2, dropout: 0, precision: fp32, cpus: 1}}
method: {{iterations: 0}}
"""
    )
    model = propray.load(
        propray.run(str(tmp_path / "r.yaml"), output=tmp_path / "out").model, precision="fp32"
    )
    assert [toy.marked(record) for record in model.predict([f"走去{place}看字"])] == [[place]]
