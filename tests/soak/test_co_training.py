import pytest

import propray
from tests.cluster.conftest import cluster  # noqa: F401


def test_co_training_on_two_workers_gives_the_local_blend(text_recipe, tmp_path):
    keys = {
        "method": {"name": "co_training", "iterations": 2, "rounds": [{}], "nudge": "fit", "keep": "last"},
        "train": {"steps": 4, "optimizer": "sgd", "attention_dropout": 0, "class_weights": "inverse"},
        "metric": "auc",
    }
    found = []
    for backend, workers in (("ray", 2), ("local", 1)):
        own = {"backend": backend, "train.workers": workers, "store": tmp_path / f"{backend}-store"}
        result = propray.run(text_recipe, keys | own, output=tmp_path / backend)
        assert result.iterations[2]["training"]["workers"] == workers
        found.append(propray.load(result.model, precision="fp32").predict(["the vile crooks met"])[0].probs)
    assert found[0] == pytest.approx(found[1], abs=1e-4)
