import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import propray
from propray import records
from propray.store.events import read_events
from tests import toy


def curve(store):
    (path,) = store.glob("stages/train/*/events.jsonl")
    return [event["metrics"] for event in read_events(path)[0] if "curve/dev_f1" in event["metrics"]]


def kill_when(condition, actor_class):
    """From a thread, kill one of this cluster's actors as soon as `condition` holds."""
    from ray.util.state import list_actors

    killed = []

    def watch():
        deadline = time.monotonic() + 300
        while not killed and time.monotonic() < deadline:
            time.sleep(0.1)
            if condition():
                alive = list_actors(filters=[("state", "=", "ALIVE")])
                killed.extend([actor.pid for actor in alive if actor_class in actor.class_name][:1])
        for pid in killed:
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    return killed


def test_two_workers_draw_and_learn_what_one_would(run, tmp_path):
    # An odd batch gives the workers unequal shares. Without dropout only rounding sets the runs apart.
    settings = {"method__iterations": 1, "train__batch_size": 7, "train__accumulation": 2, "train__steps": 30}
    settings |= {
        "train__optimizer": "sgd",
        "train__dropout": 0,
        "train__attention_dropout": 0,
        "train__clip": None,
    }
    two = run(backend="ray", train__workers=2, **settings)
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


def test_training_goes_on_after_its_worker_is_killed(run, tmp_path):
    settings = {
        "method__iterations": 0,
        "train__steps": 300,
        "train__eval_every": 300,
        "train__checkpoint_every": 50,
    }
    killed = kill_when(
        lambda: any(tmp_path.glob("store/stages/train/*/scratch/checkpoint.pt")), "RayTrainWorker"
    )
    survived = run(backend="ray", **settings)
    assert killed
    clean = run("clean", store=tmp_path / "clean-store", **settings)
    assert survived.iterations[0]["training"]["drawn"] == clean.iterations[0]["training"]["drawn"]
    assert toy.same_weights(survived.model, clean.model)


def test_an_actor_per_cpu_tags_each_row_once_though_one_is_killed(toy_result, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_ROWS", 100)
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(6000, 5))
    killed = kill_when(lambda: any(tmp_path.glob("ray/*.parquet")), "_TagActor")
    for backend in ("ray", "local"):
        propray.tag(source, tmp_path / backend, model=toy_result.model, backend=backend, precision="fp32")
    assert killed
    on_ray, local = (pq.read_table(tmp_path / backend) for backend in ("ray", "local"))
    assert on_ray["id"].equals(local["id"])
    assert propray.evaluate(tmp_path / "ray", tmp_path / "local", metric="exact")["f1"] == 1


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
