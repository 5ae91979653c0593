import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from propray.controller import timing
from propray.inference.worker import ShardTagger
from propray.recipe.loading import load_recipe
from propray.training.loop import Trainer
from tests import toy


def test_run_tag_evaluate_and_status_agree(command, toy_recipe, tmp_path):
    code, out, _ = command(
        "run", toy_recipe, "--set", "store=.propray", "--set", "train.steps=8", "--set", "method.iterations=1"
    )
    assert code == 0 and "teacher" in out and "student 1" in out and "runs/toy/model" in out
    result = json.loads((tmp_path / "runs/toy/result.json").read_text())
    test = toy_recipe.parent / "test.jsonl"
    assert (
        command(
            "tag", test, "tagged", "--model", "runs/toy/model", "--backend", "local", "--precision", "fp32"
        )[0]
        == 0
    )
    assert json.loads(command("evaluate", "tagged", test, "--json")[1]) == result["test"]
    assert f"{result['test']['f1']:.6f}" in command("evaluate", "tagged", test)[1]
    (run,) = json.loads(command("status", "toy", "--json")[1])["runs"]
    assert (run["status"], run["done"], run["dev_score"]) == ("finished", 2, result["dev"]["f1"])
    assert "finished" in command("status")[1]


def test_init_copies_a_recipe_that_checks_and_never_overwrites(command, encoders):
    assert command("init", "quickstart")[0] == 0
    code, out, _ = command(
        "check",
        "quickstart.yaml",
        "--set",
        f"model.encoder={encoders['bert']}",
        "--set",
        "model.max_tokens=64",
        "--json",
    )
    checked = json.loads(out)
    assert code == 0 and checked["warnings"] == [] and len(checked["iterations"]) == 2
    assert sum(split["rows"] for split in checked["gold"].values()) == 420
    assert load_recipe("quickstart.yaml", {"data.train": "mine.jsonl"}).data.test is None
    assert command("init", "quickstart")[0] == 2


def test_check_warns_when_silver_would_go_unread(command, toy_recipe):
    code, out, _ = command("check", toy_recipe, "--set", "store=store", "--set", "method.student_steps=3")
    assert code == 0 and "tags 100 units but trains on only about 16" in out


def test_check_estimates_what_the_run_then_does(command, toy_recipe, toy_result):
    checked = json.loads(command("check", toy_recipe, "--json")[1])
    assert (checked["pool"]["rows"], checked["pool"]["units"]) == (80, toy_result.pool["units"])
    assert [entry["steps"] for entry in checked["iterations"]] == [60, 60, 60]
    assert checked["pool"]["tokens"] > checked["pool"]["units"] and checked["seconds"] > 0
    assert "GB in the store" in command("check", toy_recipe)[1]


@pytest.mark.parametrize("recipe", ["toy_recipe", "span_recipe", "text_recipe"])
def test_check_times_the_real_training_step_and_the_real_tagger(command, request, monkeypatch, recipe):
    step, tag_shards = Trainer.step, ShardTagger.__call__
    clock = SimpleNamespace(seconds=0, step_seconds=10, shard_seconds=10)

    def slow_step(self):
        clock.seconds += clock.step_seconds
        return step(self)

    def slow_tagger(self, shards):
        return [totals._replace(seconds=clock.shard_seconds) for totals in tag_shards(self, shards)]

    def estimate():
        return json.loads(command("check", request.getfixturevalue(recipe), "--json")[1])["seconds"]

    # The clock is a fake one, which only these two move.
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))
    monkeypatch.setattr(Trainer, "step", slow_step)
    monkeypatch.setattr(ShardTagger, "__call__", slow_tagger)
    usual = estimate()
    clock.step_seconds = 20
    slower_training = estimate()
    clock.shard_seconds = 20
    assert usual < slower_training < estimate() == pytest.approx(2 * usual, rel=0.05)


def test_a_table_with_its_own_column_names_is_told_the_options_that_read_it(command, text_recipe, tmp_path):
    rows = "".join(f"{one.text};{one.label}\n" for one in toy.comments(40, 11))
    (tmp_path / "own.csv").write_text(f"Quote;Topic\n{rows}")
    check = ["check", text_recipe, "--set=data.train=own.csv"]
    assert "--set data.train.text_column=NAME" in command(*check)[2]
    error = command(*check, "--set=data.train.text_column=Quote")[2]
    assert "--set data.train.label_column=NAME" in error and "Topic" in error
    assert "(Topic) holds labels" in command("check", "own.csv", "--text-column=Quote")[1]
    assert "Note" not in command("check", "own.csv", "--text-column=Quote", "--label-column=Topic")[1]


def test_check_counts_data_and_prints_labels_as_text(command, tmp_path):
    toy.write_jsonl(
        tmp_path / "a.jsonl", [{"text": "One. Two.", "spans": [[0, 3, "[bold]x[/red]"]]}, {"text": "Three."}]
    )
    counts = json.loads(command("check", "a.jsonl", "--json")[1])
    assert (counts["rows"], counts["units"], counts["annotated"], counts["spans"]) == (2, 3, 1, 1)
    assert "[bold]x[/red]" in command("check", "a.jsonl")[1]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.stepz=5", "Did you mean train.steps?"),
        ("data.train=gone.jsonl", "gone.jsonl does not exist"),
        ("data.pool=gone", "gone does not exist"),
        ("data.train=past.jsonl", "past.jsonl line 2: span 1-9 ends past the text (3 characters)"),
        ("data.pool=empty.jsonl", "empty.jsonl: the pool holds no text"),
        ("data.pool=blank.jsonl", "blank.jsonl: the pool holds no text"),
        ("data.train=blank.jsonl", "blank.jsonl holds no spans"),
        ("data.pool=null", "--set data.pool=PATH"),
        ("model.encoder=./gone", "Cannot load the encoder"),
        ("model.max_tokens=100", "at most 64 tokens"),
        ("train.workers=9", "Lower train.workers"),
        ("store=gs://bucket/x", "neither a folder nor s3://"),
        ("tracking.register_as=team/model", "MLflow allows no /"),
        ("steps", "KEY=VALUE"),
    ],
)
def test_bad_input_is_refused_before_any_training(command, toy_recipe, tmp_path, assignment, message):
    toy.write_jsonl(
        tmp_path / "past.jsonl", [{"text": "abc", "spans": []}, {"text": "abc", "spans": [[1, 9]]}]
    )
    toy.write_jsonl(tmp_path / "blank.jsonl", [{"text": " \n"}])
    (tmp_path / "empty.jsonl").touch()
    code, out, error = command("run", toy_recipe, "--set", "store=store", "--set", assignment)
    assert (code, out) == (2, "") and message in error
    assert not (tmp_path / "store/stages/train").exists() and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run quikstart", "Did you mean quickstart?"),
        ("run span_identification", "--set data.train=PATH"),
        ("tag a.jsonl out --model nowhere", "not a propray model"),
        ("tag a.jsonl out --model MODEL --precision fp8", "precision"),
        ("tag a.jsonl out.xls --model MODEL", "Cannot write"),
        ("evaluate a.jsonl a.jsonl --metric overlop", "Did you mean overlap?"),
        ("check gone.jsonl", "does not exist"),
        ("fetch imdb", "ptc"),
        ("status nothing", "no run nothing"),
    ],
)
def test_wrong_commands_exit_with_2(command, toy_result, tmp_path, arguments, message):
    toy.write_jsonl(tmp_path / "a.jsonl", toy.documents(2, 0))
    code, _, error = command(*arguments.replace("MODEL", toy_result.model).split())
    assert code == 2 and message in error


def test_help_imports_nothing_heavy():
    script = "import sys, propray.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "typer" in loaded and not {"pyarrow", "pydantic", "numpy", "torch", "ray"} & set(loaded)
