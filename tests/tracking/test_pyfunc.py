import os
import sys
from pathlib import Path

import requests
from mlflow import MlflowClient

import propray
from tests import servers

TEXTS = ["😀 the vile crooks met on monday", "the town met", ""]


def test_a_logged_model_is_registered_once_and_served_with_proprays_spans(run, tmp_path):
    for _ in range(2):
        result = run(tracking={"enabled": True, "register_as": "insults"}, method__iterations=0)
    assert len(MlflowClient(result.mlflow["uri"]).search_model_versions("name = 'insults'")) == 1
    assert not [*tmp_path.rglob("*.pkl")]
    port = servers.free_port()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/insults/1",
        "--env-manager=local",
    ]
    variables = {
        "MLFLOW_TRACKING_URI": result.mlflow["uri"],
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    with servers.serving([*command, f"--port={port}"], port, cwd=tmp_path, env=os.environ | variables):
        reply = requests.post(
            f"http://127.0.0.1:{port}/invocations", json={"inputs": {"text": TEXTS}}, timeout=120
        )
    wanted = [
        {"spans": [{**span.to_dict(), "text": "vile crooks"} for span in record.spans]}
        for record in propray.load(result.model).predict(TEXTS)
    ]
    assert wanted[0]["spans"] and reply.json() == {"predictions": wanted}
