import pytest

import propray


def test_two_workers_train_the_classifier_that_one_would(text_recipe, tmp_path):
    keys = {
        "method": {"iterations": 0},
        "train": {"steps": 4, "optimizer": "sgd", "attention_dropout": 0, "class_weights": "inverse"},
        "metric": "auc",
    }
    found = []
    for backend, workers in (("ray", 2), ("local", 1)):
        own = {"backend": backend, "train.workers": workers, "store": tmp_path / f"{backend}-store"}
        result = propray.run(text_recipe, keys | own, output=tmp_path / backend)
        assert result.iterations[0]["training"]["workers"] == workers
        found.append(propray.load(result.model, precision="fp32").predict(["the vile crooks met"])[0].probs)
    assert found[0] == pytest.approx(found[1], abs=1e-4)
