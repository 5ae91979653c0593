import pytest

import propray


def probs_on_ray_and_locally(recipe, method, folder):
    train = {"steps": 4, "optimizer": "sgd", "attention_dropout": 0, "class_weights": "inverse"}
    for backend, workers in (("ray", 2), ("local", 1)):
        keys = {"method": method, "train": train | {"workers": workers}, "metric": "auc", "backend": backend}
        result = propray.run(recipe, keys | {"store": folder / f"{backend}-store"}, output=folder / backend)
        assert result.iterations[-1]["training"]["workers"] == workers
        yield propray.load(result.model, precision="fp32").predict(["the vile crooks met"])[0].probs


def test_co_training_on_two_workers_gives_the_local_blend(text_recipe, tmp_path):
    method = {"name": "co_training", "iterations": 2, "rounds": [{}], "nudge": "fit", "keep": "last"}
    on_ray, local = probs_on_ray_and_locally(text_recipe, method, tmp_path)
    assert on_ray == pytest.approx(local, abs=1e-4)
