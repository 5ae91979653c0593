"""A device that runs out of memory in tagging, decoding or scoring loses nothing, and a training says why."""

import pytest
import torch

import propray
from propray.nn.tagger import Tagger
from propray.tasks.tagging.lattice import Lattice
from propray.training.loop import Trainer
from tests import toy


def run_out_of_memory(monkeypatch, owner, name, when):
    """Makes a method fail whenever `when` holds for its arguments, and lists those failures."""
    method, failures = getattr(owner, name), []

    def failing(*arguments):
        if when(*arguments):
            failures.append(name)
            raise torch.OutOfMemoryError
        return method(*arguments)

    monkeypatch.setattr(owner, name, failing)
    return failures


def test_decoding_that_runs_out_of_memory_is_done_again(toy_result, monkeypatch):
    model, texts = propray.load(toy_result.model), [record.text for record in toy.documents(5, 9)]
    wanted = model.predict(texts)
    failures = run_out_of_memory(monkeypatch, Lattice, "tags_on_device", lambda *_: not failures)
    assert model.predict(texts) == wanted and failures


def test_dev_gets_the_same_score_when_its_batches_and_decoding_run_out_of_memory(run, monkeypatch):
    def evaluate_twice(trainer):
        for _ in range(12):
            trainer.step()
        wanted = trainer.evaluate()[1]["score"]
        batches = run_out_of_memory(monkeypatch, Tagger, "forward", lambda _, batch: batch.size > 5)
        decoding = run_out_of_memory(monkeypatch, Lattice, "tags_on_device", lambda *_: not decoding)
        assert trainer.evaluate()[1]["score"] == pytest.approx(wanted) and wanted > 0 and batches and decoding
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "run", evaluate_twice)
    with pytest.raises(KeyboardInterrupt):
        run(method__iterations=0)


@pytest.mark.parametrize(
    ("accumulation", "message"),
    [(1, "8 examples at a time. Set train.accumulation to 2 "), (8, "one example .* Lower model.max_tokens")],
)
def test_a_training_that_runs_out_of_memory_names_the_key_to_change(run, monkeypatch, accumulation, message):
    run_out_of_memory(monkeypatch, Tagger, "forward", lambda network, _: network.training)
    with pytest.raises(propray.ProprayError, match=message):
        run(method__iterations=0, train__accumulation=accumulation)
