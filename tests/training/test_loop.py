import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import propray
from propray.arrays import Ragged
from propray.nn.batch import pack
from propray.nn.encoders import load_tokenizer
from propray.nn.tagger import Tagger
from propray.store.events import read_events
from propray.store.runs import read_runs, summarise_run
from propray.training.batches import DrawnBatch
from propray.training.transforms.masking import Masker
from tests import toy

KILL_AT_STEP_35 = """
import json, os, signal, sys
import propray
from propray.training.loop import Trainer

step = Trainer.step
def fatal(self):
    if self.job.sources[1].files and self.state.step == 35:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(self)
Trainer.step = fatal
overrides = {"store": sys.argv[2], "train": json.loads(sys.argv[3])}
propray.run(sys.argv[1], {**overrides, "train.checkpoint_every": 30}, output=sys.argv[2] + "-out")
"""


@pytest.mark.parametrize("train", [{"masking": 0.1}, {"optimizer": "sgd"}])
def test_a_killed_run_resumes_to_the_weights_of_a_clean_one(toy_recipe, run, tmp_path, train):
    train = {**train, "eval_every": 60}
    killed = subprocess.run(
        [sys.executable, "-c", KILL_AT_STEP_35, toy_recipe, tmp_path / "store", json.dumps(train)]
    )
    assert killed.returncode == -signal.SIGKILL
    (state,) = read_runs(tmp_path / "store")
    assert "stopped while training student 1, step 30 of 60" in summarise_run(state)["detail"]

    resumed, clean = run(train=train), run("clean", store=tmp_path / "clean-store", train=train)
    for ours, theirs in zip(resumed.iterations, clean.iterations, strict=True):
        assert toy.same_weights(ours["model"], theirs["model"])
        assert ours["training"]["drawn"] == theirs["training"]["drawn"]
    events, _ = read_events(tmp_path / state["models"]["student-1"]["events"])
    assert [event["step"] for event in events if "train/loss" in event["metrics"]] == [10, 20, 30, 40, 50, 60]


def test_accumulation_gives_the_step_of_a_whole_batch(run):
    settings = {"method__iterations": 0, "train__steps": 5, "train__optimizer": "sgd"}
    settings |= {"train__dropout": 0, "train__attention_dropout": 0, "train__clip": None}
    whole, parts = run("whole", **settings), run("parts", train__accumulation=3, **settings)
    assert toy.same_weights(whole.model, parts.model, tolerance=1e-5)
    assert not toy.same_weights(
        whole.model, run("shorter", **{**settings, "train__steps": 4}).model, tolerance=1e-4
    )


def test_training_stops_when_dev_stalls_and_keeps_the_best_weights(run):
    settings = {
        "method__iterations": 0,
        "train__schedule": "constant",
        "train__warmup": 0,
        # One bucket of the mixer, so that a shorter run draws the same batches.
        "train__eval_every": 32,
    }
    stopped = run(train__steps=1000, train__patience=2, **settings)
    training = stopped.iterations[0]["training"]
    assert training["steps"] == training["best_step"] + 64 < 1000
    assert toy.same_weights(stopped.model, run("short", train__steps=training["best_step"], **settings).model)


def test_bf16_training_learns_and_keeps_fp32_weights(run):
    result = run(method__iterations=0, train__precision="bf16", tag__precision="bf16")
    assert result.test["f1"] > 0.95
    assert {str(tensor.dtype) for tensor in toy.weights(result.model).values()} == {"torch.float32"}


def test_masking_hides_its_share_of_the_text_and_nothing_else(encoders):
    tokenizer = load_tokenizer(str(encoders["roberta"]))
    row = [*tokenizer("the town met on monday")["input_ids"], len(tokenizer), tokenizer.pad_token_id]
    torch.manual_seed(0)
    drawn = DrawnBatch(pack({"input_ids": Ragged.from_table(np.array([row] * 2000))}), [])
    masked = Masker(tokenizer, 0.25, torch.device("cpu"))(drawn, None, 0)
    hidden = masked.batch.table("input_ids") == tokenizer.mask_token_id
    shares = hidden.float().mean(0).tolist()
    assert shares == pytest.approx([0, *[0.25] * (len(row) - 4), 0, 0, 0], abs=0.04)


@pytest.mark.parametrize("share", [0, 0.3])
def test_training_masks_its_share_of_the_tokens_and_scoring_masks_none(run, encoders, monkeypatch, share):
    tokenizer, forward = load_tokenizer(str(encoders["bert"])), Tagger.forward
    seen_ids = {"training": [], "scoring": []}

    def recording(self, batch):
        seen_ids["training" if self.training else "scoring"] += batch.tensors["input_ids"].tolist()
        return forward(self, batch)

    monkeypatch.setattr(Tagger, "forward", recording)
    run(method__iterations=0, train__steps=20, train__masking=share)
    not_text = {tokenizer.pad_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id}
    trained_on = [token for token in seen_ids["training"] if token not in not_text]
    assert trained_on.count(tokenizer.mask_token_id) / len(trained_on) == pytest.approx(share, abs=0.04)
    assert seen_ids["scoring"] and tokenizer.mask_token_id not in seen_ids["scoring"]


def test_frozen_embeddings_do_not_move(run, encoders):
    trained = toy.weights(run(method__iterations=0, train__steps=5, train__freeze_embeddings=True).model)
    initial = toy.load_file(encoders["bert"] / "model.safetensors")
    moved = {name for name in initial if not initial[name].equal(trained[name])}
    assert (
        "embeddings.word_embeddings.weight" not in moved and "embeddings.position_embeddings.weight" in moved
    )


def test_a_diverging_loss_stops_the_run_and_saves_no_model(run, tmp_path):
    with pytest.raises(propray.ProprayError, match=r"loss became nan.*train.lr"):
        run(train__optimizer="sgd", train__lr=1e30, train__clip=None)
    assert not list(tmp_path.rglob("*.safetensors"))
    assert read_runs(tmp_path / "store")[0]["status"] == "failed"
