import multiprocessing
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

import propray
from propray import tracking
from propray.store.events import EventLog
from propray.tracking.replay import Replay
from propray.training.loop import Trainer
from tests.servers import free_port, mlflow_server


def logged_runs(result):
    client = MlflowClient(result.mlflow["uri"])
    runs = {run.info.run_name: run for run in client.search_runs([result.mlflow["experiment_id"]])}
    assert len(runs) == len(client.search_runs([result.mlflow["experiment_id"]]))
    return client, runs


def steps_of(client, run, key):
    return sorted(point.step for point in client.get_metric_history(run.info.run_id, key))


def test_a_resumed_run_is_one_finished_parent_with_a_child_per_model(run, monkeypatch):
    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer,
            "step",
            lambda self: 1 / 0 if self.job.sources[1].files and self.state.step == 45 else step(self),
        )
        run(tracking__enabled=True)
    run(tracking__enabled=True, tag__workers=2)
    result = run(tracking__enabled=True)

    client, runs = logged_runs(result)
    assert {name: run.info.status for name, run in runs.items()} == dict.fromkeys(
        ["toy", "teacher", "student-1", "student-2"], "FINISHED"
    )
    parent, student = runs["toy"], runs["student-1"]
    assert student.data.tags["mlflow.parentRunId"] == parent.info.run_id == result.mlflow["run_id"]
    assert steps_of(client, student, "train/loss") == [10, 20, 30, 40, 50, 60]
    assert steps_of(client, student, "curve/dev_f1") == [30, 60]
    assert steps_of(client, parent, "iteration/dev/f1") == [0, 1, 2]
    assert (student.data.metrics["drawn/gold"], student.data.metrics["drawn/silver"]) == (160, 320)
    assert student.data.metrics["silver/marked"] == result.iterations[1]["silver"]["marked"] > 0
    assert (
        student.data.metrics["silver/rows_per_worker_second"]
        > 0
        < student.data.metrics["train/examples_per_second"]
    )
    assert (parent.data.params["method.ratio"], parent.data.metrics["test/f1"]) == ("1:2", result.test["f1"])
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} == {
        "recipe.yaml",
        "result.json",
        "model",
    }


def test_a_server_that_goes_down_mid_run_only_warns_and_is_caught_up(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tracking, "_SECONDS_BETWEEN_SYNCS", 0.2)
    port = free_port()
    settings = {"tracking": {"enabled": True, "uri": f"http://127.0.0.1:{port}"}, "method__iterations": 0}
    step, sync, synced = Trainer.step, Replay.sync, []
    monkeypatch.setattr(
        Replay, "sync", lambda self, state: synced.append(found := sync(self, state)) or found
    )

    def step_until_the_server_dies(self):
        if self.state.step == 25:
            wanted = len(synced) + 2
            for _ in range(600):
                time.sleep(0.1 if len(synced) < wanted else 0)
            serving.close()
        return step(self)

    with ExitStack() as serving, monkeypatch.context() as patch:
        serving.enter_context(mlflow_server(tmp_path, port))
        patch.setattr(Trainer, "step", step_until_the_server_dies)
        assert run(**settings).iterations[0]["training"]["steps"] == 60
    assert synced and "Cannot log to MLflow" in capsys.readouterr().err
    with mlflow_server(tmp_path, port):
        client, runs = logged_runs(SimpleNamespace(mlflow=synced[0]))
        assert steps_of(client, runs["teacher"], "train/loss") == [10, 20]
        client, runs = logged_runs(run(**settings))
        assert [run.info.status for run in runs.values()] == ["FINISHED"] * 2
        assert steps_of(client, runs["teacher"], "train/loss") == [10, 20, 30, 40, 50, 60]


def test_a_sweep_is_the_parent_of_its_runs_and_holds_the_report(toy_recipe, tmp_path):
    overrides = {"store": tmp_path, "tracking.enabled": True, "method.iterations": 1, "train.steps": 4}
    for ratios in (["1:1"], ["1:1", "1:4"]):
        result = propray.sweep(toy_recipe, {"method.ratio": ratios}, overrides, output=tmp_path / "out")
    client, parent = MlflowClient(result["mlflow"]["uri"]), result["mlflow"]["run_id"]
    everything = client.search_runs([result["mlflow"]["experiment_id"]])
    assert [run.info.status for run in everything] == ["FINISHED"] * (1 + 2 * 4)
    cells = [run.data for run in everything if run.data.tags.get("mlflow.parentRunId") == parent]
    assert sorted(cell.params["method.ratio"] for cell in cells) == ["1:1", "1:4"]
    assert all({"dev/f1", "test/f1", "control/test/f1"} <= set(cell.metrics) for cell in cells)
    assert {file.path for file in client.list_artifacts(parent)} == {"report.html", "report.csv"}
    assert client.get_run(parent).data.tags["propray.verdict"] == "cannot tell"


def state(number, **fields):
    empty = {"name": f"run-{number}", "status": "finished", "recipe": "", "params": {}, "models": {}}
    return {"id": f"run-{number}", **empty, **fields}


@pytest.mark.skipif(sys.platform != "linux", reason="a process with threads can fork safely only on Linux")
def test_eight_runs_that_start_together_on_a_new_database_are_all_logged(tmp_path):
    def log(number):
        barrier.wait()
        Replay(None, tmp_path, "together").sync(state(number))

    forking = multiprocessing.get_context("fork")
    barrier = forking.Barrier(8)
    drivers = [forking.Process(target=log, args=(number,)) for number in range(8)]
    for driver in drivers:
        driver.start()
    for driver in drivers:
        driver.join(300)
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("together").experiment_id])
    assert sorted(run.info.run_name for run in runs) == [f"run-{number}" for number in range(8)]


def test_a_label_in_a_metrics_name_and_500_input_paths_are_logged(tmp_path):
    EventLog(tmp_path / "events").append(1, {"dev/Name_Calling,Labeling": 0.5, "dev/../(a)": 0.25})
    inputs = [f"/corpus/of/many/files/part-{number:05}.jsonl" for number in range(500)]
    model = {"iteration": 0, "events": str(tmp_path / "events"), "params": {}}
    run = state(0, params={"pool": inputs}, recipe="\n".join(inputs), models={"teacher": model})
    logged = Replay(None, tmp_path, "odd").sync(run)
    client, runs = logged_runs(SimpleNamespace(mlflow=logged))
    assert runs["teacher"].data.metrics == {"dev/Name_Calling_Labeling": 0.5, "dev/_/_a_": 0.25}
    assert inputs[0] in runs["run-0"].data.params["pool"]
    assert (
        inputs[-1] in Path(client.download_artifacts(logged["run_id"], "recipe.yaml", tmp_path)).read_text()
    )


def test_a_model_that_cannot_be_logged_costs_no_score(run, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(Replay, "_log_model", lambda *_: 1 / 0)
    result = run(tracking__enabled=True, method__iterations=0, train__steps=2)
    client = MlflowClient(f"sqlite:///{tmp_path}/store/mlflow.db")
    experiment = client.get_experiment_by_name("propray").experiment_id
    (parent,) = client.search_runs([experiment], "attributes.run_name = 'toy'")
    assert (parent.info.status, parent.data.metrics["test/score"]) == ("FINISHED", result.test["score"])

    client.delete_experiment(experiment)
    run(tracking__enabled=True, method__iterations=0, train__steps=2)
    assert "is deleted. Restore it" in capsys.readouterr().err
