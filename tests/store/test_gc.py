import json
import shutil
import threading

import pytest

import propray
from propray import paths
from propray.store.drivers import cleaning, registered_driver
from propray.store.files import write_json
from propray.store.gc import clean
from propray.store.stages import Stage
from propray.training.loop import Trainer

SHORT = {"method__iterations": 1, "train__steps": 4, "method__student_steps": "same"}


def files(store):
    return {paths.relative(item.path, store) for item in paths.listing(store / "stages")}


def test_only_what_no_kept_result_needs_is_removed(run, work, command, tmp_path):
    store = tmp_path / "store"
    kept = run("kept", **SHORT)
    needed = {name for name in files(store) if "precision" not in name}
    run("replaced", **SHORT, seed=1)
    run("replaced", **SHORT)
    run("deleted", **SHORT, method__ratio="1:1")
    shutil.rmtree(tmp_path / "replaced")
    shutil.rmtree(tmp_path / "deleted")
    write_json(paths.to_path(kept.iterations[0]["model"]).parents[1] / "attempt-dead-1/model/half", 0)
    write_json(store / "stages/train/notes.json", "not propray's")
    before = files(store)

    planned = json.loads(command("clean", "--store", store, "--dry-run", "--json")[1])
    assert files(store) == before and planned["bytes"] > 0
    assert json.loads(command("clean", "--store", store, "--json")[1]) == {**planned, "dry_run": False}
    assert files(store) == needed | {"stages/train/notes.json"}
    work["trainings"].clear(), work["shards"].clear()
    assert run("kept", **SHORT) == kept and work == {"trainings": [], "shards": []}


def test_a_stopped_run_stays_resumable_for_some_days(run, tmp_path, monkeypatch):
    step = Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self: 1 / 0 if self.state.step == 3 else step(self))
    with pytest.raises(ZeroDivisionError):
        run(**SHORT, train__checkpoint_every=2)
    store = tmp_path / "store"
    assert clean(store, 7, False)["removed"] == [] and any("checkpoint.pt" in name for name in files(store))
    assert clean(store, 0, False)["removed"] and not files(store)


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_beside_a_running_job_only_dead_drivers_attempts_go(request, tmp_path, where):
    store = request.getfixturevalue("s3") if where == "s3" else tmp_path
    cached, stage = (Stage.at(store, "train", 1, name) for name in ("cached", "running"))
    cached.ensure(lambda folder: write_json(folder / "model", 0))
    write_json(stage.folder / "attempt-dead-1/model", 0)

    def work(folder):
        write_json(folder / "model", 0)
        write_json(stage.scratch / "checkpoint", 0)
        before, result = files(store), clean(store, 0, False)
        assert before - files(store) == {f"stages/train/{stage.key}/attempt-dead-1/model"}
        assert result["left_for_running_jobs"] == 2

    with registered_driver(store):
        stage.ensure(work)
    assert len(clean(store, 0, False)["removed"]) == 2 and not files(store)


def test_a_pool_is_kept_for_a_run_that_stopped_before_it_began(run, tmp_path, monkeypatch):
    monkeypatch.setattr("propray.controller.run.with_precision", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(**SHORT)
    assert clean(tmp_path / "store", 7, False)["removed"] == [] and files(tmp_path / "store")


def test_results_are_found_in_a_project_that_has_moved(run, tmp_path):
    run("project/out", **SHORT, store=tmp_path / "project/store")
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert clean(moved / "store", 0, True)["removed"] == []
    write_json(moved / "out/result.json", ["another tool's"])
    assert clean(moved / "store", 0, True)["removed"]


def test_a_job_waits_for_a_clean_under_way(tmp_path):
    started = threading.Event()

    def job():
        with registered_driver(tmp_path):
            started.set()

    with cleaning(tmp_path):
        threading.Thread(target=job).start()
        assert not started.wait(0.5)
    assert started.wait(30)


def test_a_folder_that_is_no_store_is_refused(tmp_path):
    with pytest.raises(propray.ConfigError, match="not a propray store"):
        clean(tmp_path, 7, False)
    assert not any(tmp_path.iterdir())
