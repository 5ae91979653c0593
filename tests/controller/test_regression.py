import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import propray
from propray import api
from propray.controller.plan.plan import make_plan
from propray.errors import ConfigError, DataError
from propray.gold.gold import read_gold
from propray.recipe.loading import load_recipe
from propray.store.events import read_events
from tests import toy

QUICK = {"train.steps": 10, "train.lr": 1e-3}


@pytest.fixture(scope="module")
def recipe(encoders, tmp_path_factory):
    return toy.write_task(tmp_path_factory.mktemp("scores"), encoders["bert"], "regression", ("es", "fr"))


@pytest.fixture(scope="module")
def result(recipe):
    return propray.run(recipe, QUICK, output=recipe.parent / "out")


def gold_of(folder, content, **options):
    (folder / "gold.csv").write_text(content)
    return read_gold(
        load_recipe("cpu/regression", {"data.train": {"path": str(folder / "gold.csv"), **options}})
    )


@pytest.mark.parametrize(
    ("header", "options"), [("Score", {}), ("label", {}), ("stars", {"label_column": "stars"})]
)
def test_gold_keeps_its_numbers_as_they_are_and_skips_empty_cells(tmp_path, header, options):
    gold = gold_of(tmp_path, f'text,{header}\na,0.25\nb,-3e4\nc,\nd,"2,5"\ne,0\n', **options)
    scores = {record.text: record.columns["score"] for record in gold.train.records}
    assert scores == {"a": 0.25, "b": -30_000, "d": 2.5, "e": 0}
    changed = gold_of(tmp_path, f'text,{header}\na,0.26\nb,-3e4\nc,\nd,"2,5"\ne,0\n', **options)
    assert changed.train.digest != gold.train.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text,score\nx,a,1\ny,b,good\n", "gold.csv line 3: the score 'good' is not a number"),
        ("text,label\na,1\nb,inf\n", "gold.csv line 3: the score 'inf'"),
        ('text,score\na,"1,234"\n', "gold.csv line 2"),
        ("text,stars\na,1\n", "label_column=NAME. Its other columns: stars"),
        ("text,score\na,2\nb,2\n", "all 2 have the score 2"),
    ],
)
def test_bad_gold_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        gold_of(tmp_path, content)


@pytest.mark.parametrize(
    "keys",
    [
        {"method.temperature": 0.5},
        {"method.min_confidence": 0.9},
        {"method.balance": "auto"},
        {"train.class_weights": "inverse"},
        {"metric": "f1"},
        {"model.head": "cosine"},
        {"method.teacher": {"classes": "classes.txt"}},
    ],
)
def test_keys_for_classes_are_refused(recipe, keys):
    with pytest.raises(ConfigError, match="regression"):
        make_plan(load_recipe(recipe, keys))


def test_a_run_predicts_on_the_golds_scale_and_describes_itself(result):
    assert result.test["mae"] < result.test["constant_mae"] / 3
    assert result.baseline["test"]["spearman"] > 0.9
    assert set(result.test["languages"]) == {"es", "fr"}
    assert f"| test | {result.test['spearman']:.3f} |" in Path(result.model, "README.md").read_text()
    assert "teacher (kept)" in result._repr_html_()
    assert f">{100 * result.test['score']:.2f}<" in result._repr_html_()
    page = Path(result.model).with_name("report.html").read_text()
    assert "ridge regression" in page and "Predictions of teacher" in page and "Precision" not in page


def test_tag_keeps_the_inputs_score_and_other_tasks_pass_it_through(result, toy_result, tmp_path):
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "disaster disaster disaster", "score": "mine"}])
    rows = {}
    for name, model in {
        "alone": result.model,
        "tagger": toy_result.model,
        "named": {"calm": result.model, "insults": toy_result.model},
    }.items():
        propray.tag(source, tmp_path / name, model=model, backend="local", precision="fp32")
        (rows[name],) = toy.rows_in(tmp_path / name)
    assert rows["alone"]["input_score"] == rows["tagger"]["score"] == rows["named"]["score"] == "mine"
    assert rows["named"]["calm_score"] == rows["alone"]["score"] < 0


def test_a_sweep_by_mae_takes_lower_as_better(recipe, tmp_path, command):
    # So high a rate ruins the student.
    ruin = {1: {"train": {"lr": 1.0, "steps": 2}}}
    keys = {
        **QUICK,
        "metric": "mae",
        "method.iterations": 1,
        "method.overrides": ruin,
        "method.control": False,
    }
    swept = propray.sweep(
        recipe, {"seed": [0, 1, 2]}, {**keys, "train.eval_every": 2}, output=tmp_path / "out"
    )
    teacher, student = swept["settings"]
    assert student["test"] > teacher["test"]
    assert swept["verdict"]["gain"] == pytest.approx(teacher["test"] - student["test"])
    assert swept["verdict"]["low"] < swept["verdict"]["gain"] < 0
    assert "MAE worse than the gold-only teacher" in swept["verdict"]["sentence"]
    assert f"{teacher['test']:.4g}" in command("report", tmp_path / "out")[1]

    cell = json.loads(next((tmp_path / "out/cells").glob("*/result.json")).read_text())
    assert cell["best_iteration"] == 0
    events, _ = read_events(next(Path(cell["iterations"][0]["model"]).parents[1].rglob("events*")))
    curve = [event["metrics"]["curve/dev_mae"] for event in events if "curve/dev_mae" in event["metrics"]]
    assert len(curve) == 5 and cell["dev"]["mae"] == pytest.approx(min(curve), rel=1e-4)


def test_an_ensemble_averages_its_members_scores(recipe, tmp_path):
    method = {"name": "ensemble", "iterations": 0, "variants": {"a": {}, "b": {"seed": 1}}}
    result = propray.run(recipe, {**QUICK, "method": method}, output=tmp_path / "out")
    a, b, both = (
        propray.load(entry["model"], precision="fp32").predict(["the disaster"])[0].columns["score"]
        for entry in result.iterations
    )
    assert a != b and both == pytest.approx((a + b) / 2)
    analysis = api.analyze_ensembles(str(tmp_path / "out"))
    assert analysis["ensembles"][0]["score"] == pytest.approx(result.test["spearman"])


def test_a_student_with_another_encoder_learns_the_scale_from_silver_alone(
    recipe, result, encoders, tmp_path
):
    keys = {
        **QUICK,
        **dict.fromkeys(["data.train", "data.dev", "data.test"]),
        "model.encoder": encoders["xlm-roberta"],
        "method.teacher": result.model,
        "method.iterations": 1,
    }
    distilled = propray.run(recipe, keys, output=tmp_path / "out")
    assert distilled.iterations[1]["agreement"]["value"] > 0.9
    gold = toy.rated(30, 9)
    figures = propray.evaluate(propray.load(distilled.model).predict([one.text for one in gold]), gold)
    assert figures["mae"] < figures["constant_mae"] / 2


@pytest.mark.parametrize("problem_type", ["regression", None])
def test_a_transformers_model_with_one_output_gives_it_as_the_score(recipe, encoders, tmp_path, problem_type):
    torch.manual_seed(0)
    options = {"num_labels": 1, "problem_type": problem_type, "initializer_range": 1.0}
    model = AutoModelForSequenceClassification.from_pretrained(encoders["bert"], **options).eval()
    tokenizer, texts = AutoTokenizer.from_pretrained(encoders["bert"]), ["a new road", "vile crooks met"]
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "scorer")
    expected = model(**tokenizer(texts, return_tensors="pt")).logits[:, 0].tolist()

    name = tmp_path / "scorer"
    if not problem_type:
        # By itself it stays a classifier of one label, as it is for transformers' pipeline.
        assert propray.load(name, precision="fp32").predict(texts)[0].probs
        name = propray.run(recipe, {"method.teacher": name}, output=tmp_path / "out").model
    predicted = propray.load(name, precision="fp32").predict(texts)
    assert [record.columns["score"] for record in predicted] == pytest.approx(expected, abs=1e-4)
