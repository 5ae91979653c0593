from types import SimpleNamespace

import pytest
from ray.train import WorkerGroupError

from propray import ProprayError
from propray.backends.ray import backend as ray_backend
from propray.backends.ray.sizing import Capacity
from propray.recipe.train import Train


@pytest.mark.parametrize(("losses", "faults", "attempts"), [(8, 0, 9), (8, 2, 11), (0, 9, 3), (4, 9, 7)])
def test_lost_nodes_use_up_none_of_a_trainings_three_attempts(monkeypatch, capsys, losses, faults, attempts):
    dead, workers_per_attempt = set(), []

    def train(job, workers):
        workers_per_attempt.append(workers)
        if len(workers_per_attempt) <= losses:
            dead.add(len(workers_per_attempt))
        if len(workers_per_attempt) <= losses + faults:
            raise WorkerGroupError("died", {0: RuntimeError("died")})

    monkeypatch.setattr(ray_backend, "train_on_workers", train)
    from_zero = Capacity([{"CPU": 6}], [{"CPU": 4, "GPU": 1}])
    monkeypatch.setattr(ray_backend, "nodes", lambda alive: {} if alive else dict.fromkeys(dead))
    cluster = SimpleNamespace(capacity=lambda: from_zero)
    backend = ray_backend.RayBackend(
        SimpleNamespace(connect=lambda: None, private=False, log="ray.log"), cluster
    )
    if faults < 3:
        backend.train(SimpleNamespace(train=Train()))
    else:
        with pytest.raises(ProprayError, match="Training failed on Ray: died"):
            backend.train(SimpleNamespace(train=Train()))
    assert len(workers_per_attempt) == attempts
    assert "waits for new nodes: it wants 1 × (4 CPUs and 1 GPU)" in capsys.readouterr().err
