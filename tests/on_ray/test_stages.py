import shutil
import signal
from pathlib import Path

import pytest

import propray
from propray.backends.base import map_unless_small
from propray.backends.ray.data import work_items
from propray.store.events import read_events
from tests import toy


def teachers_curve(result):
    events = read_events(Path(result.iterations[0]["model"]).parents[1] / "events.jsonl")[0]
    return [event["metrics"] for event in events if "curve/dev_f1" in event["metrics"]]


def test_two_workers_draw_learn_and_score_as_one_would(run, tmp_path):
    # An odd batch gives the workers unequal shares. Without dropout only rounding sets the runs apart.
    train = {"batch_size": 7, "accumulation": 2, "steps": 1, "optimizer": "sgd", "clip": None}
    # At this rate the teacher stays as it is, and an untrained model's score shows any row lost or doubled.
    train |= {"dropout": 0, "attention_dropout": 0, "lr": 1e-30}
    method = {"iterations": 1, "student_steps": 30, "overrides": {1: {"train": {"lr": 5e-3}}}}
    on_interrupt = signal.getsignal(signal.SIGINT)
    two = run(backend="ray", train=train | {"workers": 2}, method=method, tag__workers=1)
    assert signal.getsignal(signal.SIGINT) is on_interrupt
    one = run("one", store=tmp_path / "one-store", train=train, method=method)
    assert teachers_curve(two) == teachers_curve(one) and 0 < teachers_curve(one)[0]["curve/dev_f1"] < 1
    for ours, theirs in zip(two.iterations, one.iterations, strict=True):
        assert (ours["training"]["workers"], theirs["training"]["workers"]) == (2, 1)
        assert ours["training"]["drawn"] == theirs["training"]["drawn"]
        assert toy.same_weights(ours["model"], theirs["model"], tolerance=1e-4)
    assert not toy.same_weights(two.iterations[0]["model"], two.iterations[1]["model"], tolerance=1e-2)
    assert two.iterations[1]["silver"]["rows"] == 100


def test_ray_data_waits_for_workers_without_a_limit():
    with work_items(1) as items:
        mapped = items.map_batches(lambda batch: batch)
    assert mapped.context.execution_no_progress_timeout_s == -1


def test_a_workers_own_message_reaches_the_user(run, toy_result, tmp_path):
    with pytest.raises(propray.ProprayError, match=r"^The loss became nan"):
        run(backend="ray", train__optimizer="sgd", train__lr=1e30, train__clip=None)
    broken = Path(shutil.copytree(toy_result.model, tmp_path / "broken"))
    (broken / "head.safetensors").unlink()
    with pytest.raises(propray.ConfigError, match=r"^The weights in .* are missing"):
        propray.tag(
            toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "a"}]), tmp_path / "tagged", model=broken
        )


def test_more_workers_than_the_cluster_has_are_refused(run):
    with pytest.raises(propray.ConfigError, match="has room for"):
        run(backend="ray", train__workers=1000, train__batch_size=1000)


def test_cells_run_side_by_side_and_train_a_shared_teacher_once(toy_recipe, tmp_path):
    overrides = {"backend": "ray", "store": tmp_path, "method.iterations": 1, "method.student_steps": "same"}
    grid = {"method.ratio": ["1:1", "1:4"]}
    result = propray.sweep(toy_recipe, grid, overrides, output=tmp_path / "out", parallel=2)
    assert [cell["error"] for cell in result["cells"]] == [None, None]
    assert [row["label"] for row in result["settings"]] == [
        "teacher",
        "method.ratio=1:1, student 1",
        "method.ratio=1:4, student 1",
    ]
    stages = sorted(tmp_path.glob("stages/train/*/manifest.json"), key=lambda path: path.stat().st_mtime)
    histories = [read_events(path.with_name("events.jsonl"))[0] for path in stages]
    assert [sum(event["step"] == 0 for event in events) for events in histories] == [1, 1, 1]
    assert histories[2][0]["time"] < stages[1].stat().st_mtime


def test_every_stage_runs_on_ray_with_the_store_in_s3(run, s3, toy_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("propray.pool.prepare.SLICE_BYTES", 2000)
    monkeypatch.setattr("propray.formats.corpus.GROUP_BYTES", 1)
    monkeypatch.setattr("propray.controller.stages.train._SHARDS_PER_FILE", 1)
    for module in ("controller.stages.train", "pool.prepare"):
        monkeypatch.setattr(
            f"propray.{module}.map_unless_small",
            lambda on, work, items, _: map_unless_small(on, work, items, False),
        )
    pool = [toy.write_jsonl(tmp_path / f"{seed}.jsonl", toy.documents(40, seed)) for seed in (5, 6)]
    # Each fit on Ray Train costs half a minute, and the student's shows all that the teacher's would.
    run("teacher", store=str(s3), method__iterations=0)
    on_ray = run(backend="ray", store=str(s3), data__pool=pool, method__iterations=1)
    local = run("local", data__pool=pool, method__iterations=1)
    assert on_ray.pool == local.pool
    assert on_ray.iterations[1]["training"]["drawn"] == local.iterations[1]["training"]["drawn"]
    assert on_ray.iterations[1]["test"]["f1"] > 0.9
