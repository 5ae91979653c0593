"""The default recipes on gold that is too small to spare a dev or a test set."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

import propray
from propray.controller.plan.plan import make_plan
from propray.recipe.loading import load_recipe
from tests import toy


@pytest.fixture
def keys(encoders, tmp_path):
    pool = toy.write_jsonl(tmp_path / "pool.jsonl", [{"text": one.text} for one in toy.comments(80, 2)])
    return {
        "backend": "local",
        "store": str(tmp_path / "store"),
        "tracking.enabled": False,
        "data.train": str(toy.write_jsonl(tmp_path / "gold.jsonl", toy.comments(30, 1))),
        "data.pool": str(pool),
        "model.encoder": str(encoders["bert"]),
        "model.max_tokens": 32,
        "train.min_steps": 8,
        "tag.precision": "fp32",
    }


def flags(keys):
    return [f"--set={key}={value}" for key, value in keys.items()]


@pytest.mark.parametrize("recipe", ["cpu/classification", "cpu/entities"])
def test_all_the_gold_is_learned_and_the_run_says_that_it_has_no_score(recipe, keys, command, tmp_path):
    if recipe == "cpu/entities":
        toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(30, 1, sentences=1, typed=True))
    code, out, error = command("run", recipe, *flags(keys), "--output=out")
    assert code == 0 and "No gold was held out" in out and "Warning" not in error, error
    result = json.loads(Path("out/result.json").read_text())
    teacher, student = result["iterations"]
    class_names = 2 if recipe == "cpu/classification" else 0
    assert teacher["training"]["examples"]["gold"] == 30 + class_names and teacher["training"]["steps"] == 8
    assert student["silver"]["rows"] == 80 and len(student["training"]["rounds"]) == 4
    assert (result["best_iteration"], result["dev"]["score"], result["test"]) == (1, None, None)
    page = Path("out/report.html").read_text()
    assert "no gold was held out" in page and "Classes in the silver" in page and "Sample silver" in page
    assert "propray audit draw" in page and "rough guide" not in page + out
    assert "has not been scored" in Path("out/model/README.md").read_text()
    assert command("status")[0] == command("check", recipe, *flags(keys))[0] == 0
    for analysis in ("errors", "significance"):
        code, _, error = command("analyze", analysis, "out")
        assert code == 2 and "data.test" in error
    assert command("run", recipe, *flags(keys), "--output=out")[0] == 0


def test_without_dev_a_tagger_gets_the_operating_point_that_is_set(keys, tmp_path):
    toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(30, 1, sentences=1, typed=True))
    keys |= {"model.operating_point": {"bias": 3, "gap": 5}, "method.iterations": 0}
    (teacher,) = propray.run("cpu/entities", keys, output=tmp_path / "out").iterations
    assert teacher["operating_point"] == {"decoder": "viterbi", "bias": 3, "gap": 5, "punctuation": "none"}


def test_a_sweep_without_dev_gives_its_verdict_on_test_beside_the_baseline(keys, command, tmp_path):
    keys["data.test"] = toy.write_jsonl(tmp_path / "test.jsonl", toy.comments(40, 3))
    code, out, error = command(
        "sweep", "cpu/classification", *flags(keys), "--grid=seed=0,1,2", "--output=out"
    )
    assert code == 0 and "frozen baseline" in out and "dev-selected" not in out, error
    sweep = json.loads(Path("out/sweep.json").read_text())
    teacher, student, control = (row["test"] for row in sweep["settings"])
    assert sweep["verdict"]["gain"] == pytest.approx(student - max(teacher, control))
    assert sweep["verdict"]["low"] is not None and len(sweep["baselines"]) == 1


def test_a_dev_set_that_lacks_most_classes_is_scored_but_picks_nothing(keys, tmp_path, capsys, work):
    rows = [replace(one, label=f"class {n % 6}") for n, one in enumerate(toy.comments(36, 1))]
    toy.write_jsonl(tmp_path / "gold.jsonl", rows[:30])
    keys["data.dev"] = toy.write_jsonl(tmp_path / "dev.jsonl", rows[30:32])
    result = propray.run("cpu/classification", keys, output=tmp_path / "out")
    assert "Dev has only 2 of the 6 classes" in capsys.readouterr().err
    assert result.dev["rows"] == 2 and not result.picked_on_dev
    assert [job.dev for job in work["trainings"]] == [[], []]


@pytest.mark.parametrize(("keep", "kept_iteration"), [("best", 0), ("last", 1)])
def test_without_dev_a_teacher_near_chance_is_kept(keys, tmp_path, capsys, keep, kept_iteration):
    rows = [replace(one, label="ab"[n % 2]) for n, one in enumerate(toy.comments(40, 1))]
    toy.write_jsonl(tmp_path / "gold.jsonl", rows)
    result = propray.run("cpu/classification", {**keys, "method.keep": keep}, output=tmp_path / "out")
    assert result.baseline["gold_auc"] < 0.7 and result.best_iteration == kept_iteration
    assert ("the teacher is kept" in capsys.readouterr().err) == (keep == "best")


def test_enough_gold_gets_dev_by_class_and_the_test_set_of_a_plain_share(keys, tmp_path):
    toy.write_jsonl(tmp_path / "gold.jsonl", toy.comments(600, 1))
    auto = make_plan(load_recipe("cpu/classification", keys)).gold
    plain = make_plan(
        load_recipe("cpu/classification", {**keys, "data.test_share": 0.12, "data.dev_share": 0})
    ).gold
    assert auto.dev_picks and len(auto.dev.records) == pytest.approx(72, abs=3)
    assert auto.test == plain.test and plain.dev is None


def test_the_baseline_is_what_ten_lines_of_scikit_learn_give(keys, encoders, command, tmp_path):
    train, test = (
        [one for one in toy.comments(count, seed) if len(one.text) < 100]
        for count, seed in ((60, 1), (60, 3))
    )
    toy.write_jsonl(tmp_path / "gold.jsonl", train)
    keys |= {"data.test": toy.write_jsonl(tmp_path / "test.jsonl", test), "method.iterations": 0}
    code, out, _ = command("run", "cpu/classification", *flags(keys), "--output=out")

    tokenizer, encoder = (
        AutoTokenizer.from_pretrained(encoders["bert"]),
        AutoModel.from_pretrained(encoders["bert"]),
    )

    @torch.no_grad()
    def embed(records):
        means = [
            encoder(**tokenizer(one.text, return_tensors="pt")).last_hidden_state[0].mean(0)
            for one in records
        ]
        return torch.nn.functional.normalize(torch.stack(means)).numpy()

    model = LogisticRegression(C=100).fit(embed(train), [one.label for one in train])
    accuracy = np.mean(model.predict(embed(test)) == [one.label for one in test])
    assert json.loads(Path("out/result.json").read_text())["baseline"]["test"]["accuracy"] == pytest.approx(
        accuracy
    )
    assert code == 0 and out.splitlines()[1].startswith("frozen baseline")
    assert f"on test, which has {len(test)} examples." in " ".join(out.split())


@pytest.mark.parametrize(
    "change",
    [
        {"method.overrides.1.model.head": "linear"},
        {"method.name": "co_training", "method.rounds": [{}]},
        {"method.name": "ensemble", "method.variants": {"a": {}, "b": {"seed": 1}}},
        {"method.labels": "hard"},
    ],
)
def test_the_default_student_gives_way_to_keys_that_rule_it_out(keys, tmp_path, change):
    result = propray.run("cpu/classification", {**keys, **change}, output=tmp_path / "out")
    assert propray.load(result.model).predict(["the town met"])[0].label
    is_relabelled = len(result.iterations[1]["training"].get("rounds", ())) > 1
    assert is_relabelled == ("method.variants" in change)


def test_a_named_teacher_is_not_warm_started_from(keys, tmp_path, work):
    teacher = propray.run("cpu/classification", {**keys, "method.iterations": 0}, output=tmp_path / "teacher")
    propray.run("cpu/classification", {**keys, "method.teacher": teacher.model}, output=tmp_path / "out")
    assert [job.warm_start for job in work["trainings"]] == [None, None]


def test_another_task_gets_its_own_head_in_place_of_the_cosine():
    assert load_recipe("cpu/classification", {"task": "span_classification"}).model.head == "markers"
