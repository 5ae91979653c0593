"""A student on two workers, one of which is killed while the student labels its silver again."""

import os
import signal

import pytest

import propray
from propray.backends.ray import training
from tests import toy

KEYS = {
    "data": {"dev": None, "dev_share": 0},
    "model.head": "cosine",
    "train": {"steps": 4, "optimizer": "sgd", "attention_dropout": 0, "checkpoint_every": 3},
    "train.class_weights": "inverse",
    "method": {"iterations": 1, "warm_start": True, "relabel": 2, "temperature": 0.5, "neighbours": 3},
    "method.student_steps": 12,
}


def dying_once(marker):
    """Returns a worker's function in which the second worker dies while it labels the second round."""

    # Defined here, so that Ray sends the function itself to its workers.
    def train_on_worker(config):
        from propray.backends.ray.training import _train_on_worker
        from propray.training.transforms.relabelling import Relabeller

        predict = Relabeller._predict

        def fatal(self, examples, network):
            if self._shares.rounds and self._context.group.rank == 1 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return predict(self, examples, network)

        Relabeller._predict = fatal
        _train_on_worker(config)

    return train_on_worker


@pytest.fixture
def student(text_recipe, encoders, tmp_path):
    def student(name, backend, workers):
        keys = {**KEYS, "method.graph_encoder": encoders["roberta"], "store": tmp_path / f"{name}-store"}
        # The teacher is trained here, since each start of Ray Train costs half a minute.
        propray.run(text_recipe, {**keys, "method.iterations": 0}, output=tmp_path / f"{name}-teacher")
        keys |= {"backend": backend, "train.workers": workers}
        return propray.run(text_recipe, keys, output=tmp_path / name).iterations[1]

    return student


@pytest.fixture
def resumed(student, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_train_on_worker", dying_once(tmp_path / "killed"))
        resumed = student("resumed", "ray", 2)
    assert (tmp_path / "killed").exists() and resumed["training"]["workers"] == 2
    return resumed


def test_two_workers_resume_to_the_student_of_one_worker(student, resumed):
    alone = student("alone", "local", 1)
    assert resumed["training"]["drawn"] == alone["training"]["drawn"]
    assert toy.same_weights(resumed["model"], alone["model"], tolerance=1e-4)
    assert resumed["test"]["auc"] == pytest.approx(alone["test"]["auc"], abs=0.01)


@pytest.mark.soak
def test_two_workers_resume_bit_for_bit_to_the_student_of_a_clean_run(student, resumed):
    clean = student("clean", "ray", 2)
    assert toy.same_weights(resumed["model"], clean["model"])
    assert resumed["training"]["rounds"] == clean["training"]["rounds"]
