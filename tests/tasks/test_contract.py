"""What holds for every task and head."""

import json
import shutil
from dataclasses import replace

import pytest

import propray
from propray import formats
from propray.api.inputs import source_of
from tests import toy

KINDS = {
    "lstm_crf": ("span_recipe", {"task": "tagging", "model.head": "lstm_crf", "model.overlaps": "keep"}),
    "markers": (
        "span_recipe",
        {"model.inputs": ["repetition", "length"], "train.class_weights": "effective"},
    ),
    "span_cls": ("span_recipe", {"model.head": "span_cls", "model.span_layers": 1, "train.steps": 20}),
    "binary": ("text_recipe", {}),
    "multi-class": ("text_recipe", {}),
    "multi-label": ("text_recipe", {}),
    "cosine": ("text_recipe", {"model.head": "cosine"}),
    "multi-class cosine": ("text_recipe", {"model.head": "cosine"}),
    "multi-label cosine": ("text_recipe", {"model.head": "cosine"}),
    "gru cosine": ("text_recipe", {"model.head": "cosine", "model.gru_size": 8, "model.threshold": 0.5}),
    "gru": ("text_recipe", {"model.gru_size": 8, "model.threshold": 0.5, "train.steps": 150}),
    "regression": ("score_recipe", {"train.steps": 20, "train.lr": 1e-3}),
}


@pytest.fixture
def score_recipe(encoders, tmp_path):
    return toy.write_task(tmp_path, encoders["bert"], "regression")


def answers(records):
    return [(one.classes, one.probs, one.columns.get("score")) for one in records]


def gold_for(kind, seed):
    records = toy.documents(120, seed, sentences=1, typed=True)
    if kind.startswith("multi-class"):
        return [
            replace(one, spans=None, label=one.spans[0].label if one.spans else "none") for one in records
        ]
    found = [[word for word in ("crooks", "disaster", "vile") if word in one.text] for one in records]
    return [replace(one, spans=None, labels=labels) for one, labels in zip(records, found, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_learns_and_once_moved_predicts_what_the_run_scored(request, command, tmp_path, kind):
    recipe, keys = request.getfixturevalue(KINDS[kind][0]), {**KINDS[kind][1], "store": tmp_path / "store"}
    for seed, role in enumerate(("train", "dev", "test") if kind.startswith("multi") else ()):
        keys[f"data.{role}"] = toy.write_jsonl(tmp_path / f"{role}.jsonl", gold_for(kind, seed))
    if kind.startswith("gru"):
        keys["model.encoder"] = toy.write_vectors(tmp_path / "toy.vec")
    result = propray.run(recipe, keys, output=tmp_path / "out")
    assert result.test["score"] > 0.9

    shutil.move(tmp_path / "out/model", tmp_path / "moved")
    shutil.rmtree(tmp_path / "store")
    test = keys.get("data.test", recipe.parent / "test.jsonl")
    stored = formats.read_labelled(source_of(tmp_path / "out/predictions/teacher.test.parquet"))
    fresh = propray.load("moved", precision="fp32").predict(formats.read_labelled(source_of(test)))
    assert answers(fresh) == answers(stored)
    for output in ("tagged", "tagged.csv"):
        assert command("tag", test, output, "--model=moved", "--backend=local", "--precision=fp32")[0] == 0
        code, out, _ = command("evaluate", output, test, "--metric", result.test["metric"], "--json")
        assert code == 0 and json.loads(out)["score"] == result.test["score"]
    assert command("evaluate", "tagged", test, "--metric", result.test["metric"])[0] == 0
    code, out, _ = command("analyze", "errors", "tagged", test, "--json")
    assert code == 2 if kind == "regression" else json.loads(out)["overall"]["fully"] > 10
