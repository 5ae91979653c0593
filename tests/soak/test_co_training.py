import pytest

from tests.on_ray.conftest import cluster  # noqa: F401
from tests.on_ray.test_classifiers import probs_on_ray_and_locally


def test_co_training_on_two_workers_gives_the_local_blend(text_recipe, tmp_path):
    method = {"name": "co_training", "iterations": 2, "rounds": [{}], "nudge": "fit", "keep": "last"}
    on_ray, local = probs_on_ray_and_locally(text_recipe, method, tmp_path)
    assert on_ray == pytest.approx(local, abs=1e-4)
