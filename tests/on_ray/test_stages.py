import shutil
import signal
from pathlib import Path

import pytest

import propray
from propray.backends.base import map_unless_small
from propray.store.events import read_events
from tests import toy


def curve(store):
    (path,) = store.glob("stages/train/*/events.jsonl")
    return [event["metrics"] for event in read_events(path)[0] if "curve/dev_f1" in event["metrics"]]


def test_two_workers_draw_and_learn_what_one_would(run, tmp_path):
    # An odd batch gives the workers unequal shares. Without dropout only rounding sets the runs apart.
    settings = {"method__iterations": 1, "train__batch_size": 7, "train__accumulation": 2, "train__steps": 30}
    settings |= {
        "train__optimizer": "sgd",
        "train__dropout": 0,
        "train__attention_dropout": 0,
        "train__clip": None,
    }
    two = run(backend="ray", train__workers=2, tag__workers=1, **settings)
    one = run("one", store=tmp_path / "one-store", **settings)
    for ours, theirs in zip(two.iterations, one.iterations, strict=True):
        assert (ours["training"]["workers"], theirs["training"]["workers"]) == (2, 1)
        assert ours["training"]["drawn"] == theirs["training"]["drawn"]
        assert toy.same_weights(ours["model"], theirs["model"], tolerance=1e-4)
    assert two.iterations[1]["silver"]["rows"] == 100


def test_two_workers_give_a_fixed_model_the_dev_score_of_one(run, tmp_path):
    # At this rate a step changes no weight, and an untrained model's score shows any row lost or doubled.
    settings = {"method__iterations": 0, "train__steps": 1, "train__lr": 1e-30}
    on_interrupt = signal.getsignal(signal.SIGINT)
    run(backend="ray", train__workers=2, **settings)
    assert signal.getsignal(signal.SIGINT) is on_interrupt
    run("one", store=tmp_path / "one-store", **settings)
    assert curve(tmp_path / "store") == curve(tmp_path / "one-store")
    assert 0 < curve(tmp_path / "store")[0]["curve/dev_f1"] < 1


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
    monkeypatch.setattr("propray.formats.corpus.BUNDLE_BYTES", 1)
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
