import json
import sys
from pathlib import Path

import pytest
from transformers import pipeline

import propray
from propray.gold.gold import read_gold
from propray.recipe.loading import load_recipe
from tests import toy

TEXTS = ["the vile crooks met on monday.", "the town voted for a road."]


@pytest.fixture(scope="module")
def out(text_recipe):
    keys = {"method.iterations": 1, "method.control": True}
    return Path(propray.run(text_recipe, keys, output=text_recipe.parent / "out").model).parent


def test_self_training_has_a_control_and_a_report_of_its_silver(out):
    student = json.loads((out / "result.json").read_text())["iterations"][1]
    assert student["test"]["f1"] > 0.9 and student["control"]["training"]["drawn"]["silver"] == 0
    assert sum(student["silver"]["labels"].values()) == student["silver"]["rows"]
    page = (out / "report.html").read_text()
    assert "--keep &#39;probs.toxic&gt;=" in page and ">not toxic</h3>" in page.partition("Sample silver")[2]


def test_an_export_agrees_with_the_pipeline_and_can_teach(out, command, text_recipe, work):
    assert command("export", "model", out, "plain")[0] == 0
    theirs = [answer["label"] for answer in pipeline("text-classification", "plain", device="cpu")(TEXTS)]
    for model in (out, Path("plain").resolve()):
        assert [one.label for one in propray.load(model).predict(TEXTS)] == theirs == ["toxic", "not toxic"]
    keys = {"method.teacher": Path("plain").resolve(), "method.iterations": 1, "train.steps": 2}
    assert propray.run(text_recipe, keys, output="taught").test["f1"] > 0.9 and len(work["trainings"]) == 1


def test_mlflow_gives_labels_and_probabilities(out, command, monkeypatch):
    from mlflow import pyfunc

    monkeypatch.setattr(sys, "path", list(sys.path))
    assert command("export", "model", out, "served", "--to=mlflow")[0] == 0
    found = pyfunc.load_model("served").predict({"text": TEXTS}).to_dict("records")
    assert found == [
        {"label": one.label, "probs": one.probs, "confidence": one.columns["confidence"]}
        for one in propray.load(out).predict(TEXTS)
    ]


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
def test_doubtful_silver_goes_out_for_review_and_comes_back_as_hard_gold(out, command, text_recipe, tool):
    assert command("export", "review", out, "tasks.json", "--to", tool, "--rows=50")[0] == 0
    if tool == "label-studio":
        assert '<Choice value="toxic"/>' in Path("tasks.xml").read_text()
        tasks = json.loads(Path("tasks.json").read_text())
        Path("tasks.json").write_text(
            json.dumps([{**task, "annotations": task["predictions"]} for task in tasks])
        )
    approved = {"data.train": {"path": "tasks.json", "unedited": "gold"}}
    gold = read_gold(load_recipe(text_recipe, approved)).train.records
    assert len(gold) == 50 and {(one.label, one.probs) for one in gold} == {
        ("toxic", None),
        ("not toxic", None),
    }


def test_a_taggers_spans_are_an_input_and_the_result_runs_it_first(text_recipe, toy_result, tmp_path):
    keys = {"model.tagger": toy_result.model, "train.steps": 40, "train.lr": 1e-9, "train.head_lr": 2e-2}
    result = propray.run(text_recipe, keys | {"method.iterations": 1}, output=tmp_path / "out")
    assert min(entry["test"]["f1"] for entry in result.iterations) > 0.9
    assert [(one.label, toy.marked(one)) for one in propray.load(result.model).predict(TEXTS)] == [
        ("toxic", ["vile crooks"]),
        ("not toxic", []),
    ]


def test_augmentation_reaches_the_training_gold_only(text_recipe, tmp_path):
    keys = {"train.steps": 1, "train.augment": {"method": "drop", "rows": "all"}}
    result = propray.run(text_recipe, keys, output=tmp_path / "out")
    assert [
        result.iterations[0]["training"]["examples"]["gold"],
        result.dev["rows"],
        result.test["rows"],
    ] == [240, 30, 30]


def test_odd_labels_are_named_by_check_and_by_run(text_recipe, command):
    rows = [f"{one.text},{one.label}" for one in toy.comments(20, 9)]
    Path("train.csv").write_text("\n".join(["text,label", *rows, "a b,TOXIC", "c d,", "e f,spam"]))
    out = command("check", "train.csv", text_recipe.parent / "dev.jsonl")[1]
    assert "labels differ only in case" in out and "a label cell is empty.\n  train.csv line 23" in out
    assert "a class has no example in dev.jsonl.\n  train.csv line 24: 'spam'" in out
    code, out, error = command(
        "check", text_recipe, "--set", "data.train=train.csv", "--set", "method.iterations=1"
    )
    assert code == 0 and "student 1" in out
    for words in (
        "'TOXIC' (once) is read as 'toxic'",
        "1 row has an empty label",
        "No example in dev has spam",
    ):
        assert words in error


@pytest.mark.parametrize(
    ("cell", "named"), [("toxic|spam", True), ("spam; toxic", True), ("this|that", False)]
)
def test_several_labels_in_one_cell_are_named(text_recipe, command, cell, named):
    rows = [f"{one.text},{one.label}" for one in toy.comments(20, 9)]
    Path("train.csv").write_text("\n".join(["text,label", *rows, "a b,spam", f"c d,{cell}"]))
    assert ("looks like several.\n  train.csv line 23" in command("check", "train.csv")[1]) == named
    code, _, error = command(
        "check", text_recipe, "--set", "data.train=train.csv", "--set", "method.iterations=1"
    )
    assert (code, "label_separator" in error) == (2 * named, named)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("model.head=crf", "which text_classification lacks"),
        ("model.context=3", "is for span_classification"),
        ("model.positive=toxik", "Did you mean toxic?"),
        ("train.class_weights.toxik=2", "Did you mean toxic?"),
        ("method.name=staged", "go together"),
        ("method.phases=[{langs: es}]", "unknown key"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(text_recipe, command, key, message):
    code, _, error = command("run", text_recipe, "--set", key)
    assert code == 2 and message in error
