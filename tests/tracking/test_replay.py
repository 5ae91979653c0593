import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from mlflow import MlflowClient

from propray.training.loop import Trainer


def logged_runs(result):
    client = MlflowClient(result.mlflow["uri"])
    runs = {run.info.run_name: run for run in client.search_runs([result.mlflow["experiment_id"]])}
    assert len(runs) == len(client.search_runs([result.mlflow["experiment_id"]]))
    return client, runs


def steps_of(client, run, key):
    return sorted(point.step for point in client.get_metric_history(run.info.run_id, key))


def test_a_resumed_run_is_one_finished_parent_with_a_child_per_model(run, monkeypatch):
    step = Trainer._step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "_step", lambda self: 1 / 0 if self.job.silver and self.state.step == 45 else step(self)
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
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} == {"recipe.yaml", "result.json"}


@contextmanager
def server(folder, port):
    store = [
        "--backend-store-uri",
        f"sqlite:///{folder}/server.db",
        "--artifacts-destination",
        folder / "files",
    ]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    process = subprocess.Popen([*command, *store], cwd=folder, start_new_session=True)
    try:
        for _ in range(240):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_an_outage_only_warns_and_the_named_server_is_caught_up(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with socket.socket() as reserved:
        # Bound but not listening: the port is ours, and refuses.
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        settings = {"tracking": {"enabled": True, "uri": f"http://127.0.0.1:{port}"}, "method__iterations": 0}
        assert run(**settings).mlflow is None
    assert "Cannot log to MLflow" in capsys.readouterr().err
    with server(tmp_path, port):
        client, runs = logged_runs(run(**settings))
        assert [run.info.status for run in runs.values()] == ["FINISHED"] * 2
        assert steps_of(client, runs["teacher"], "train/loss") == [10, 20, 30, 40, 50, 60]
