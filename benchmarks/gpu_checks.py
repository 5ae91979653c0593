"""Checks that each task trains, resumes and tags on this machine's device, and agrees with the CPU.

`gpu.py` runs these. They use the built-in sample and a small random encoder, so they need no download.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import AutoConfig, AutoModel

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.training.loop import Trainer

SAMPLE = Path(__file__).resolve().parents[1] / "jobs" / "sample"
_SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
_STEPS = 60
CASES: dict[str, tuple[str, str, str]] = {
    "tagger with a CRF": ("tagging", "crf", "roberta"),
    "tagger with an LSTM": ("tagging", "lstm_crf", "roberta"),
    "tagger on ModernBERT": ("tagging", "linear", "modernbert"),
    "tagger, compiled": ("tagging", "linear", "roberta"),
    "span classifier": ("span_classification", "span_cls", "roberta"),
    "text classifier": ("text_classification", "cosine", "roberta"),
}
"""The task, head and family of encoder of each check."""


class _StoppedError(Exception):
    pass


def check(name: str, tokenizer: Any, backend: str, folder: Path) -> str:
    """Run one of the `CASES` and describe the result. Raise an `AssertionError` if it is wrong."""
    task, head, family = CASES[name]
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **_SHAPE
    )
    AutoModel.from_config(config).save_pretrained(folder / "encoder")
    tokenizer.save_pretrained(folder / "encoder")
    gold = [record for record in formats.read_labelled(source_of(SAMPLE / "test.jsonl")) if record.spans]
    if task == "text_classification":
        gold = [replace(record, label=(record.spans or ())[0].label, spans=None) for record in gold]
    (folder / "gold.jsonl").write_text("".join(json.dumps(record.to_dict()) + "\n" for record in gold))
    keys: dict[str, Any] = {
        "task": task,
        "tracking": {"enabled": False},
        "data": {"train": str(folder / "gold.jsonl"), "dev_share": 0.2},
        "model": {"encoder": str(folder / "encoder"), "head": head, "max_tokens": 64},
        "train": {"steps": _STEPS, "lr": 3e-3, "batch_size": 16, "masking": 0.1, "attention_dropout": 0},
        "method": {"iterations": 0},
    }
    keys["train"] |= {"eval_every": _STEPS, "checkpoint_every": 10}
    if task != "span_classification":
        keys["data"]["pool"] = str(SAMPLE / "pool.jsonl")
        keys["method"] = {"iterations": 1, "silver_size": 500, "labels": "soft", "student_steps": _STEPS}
        keys["method"] |= {"warm_start": True, "relabel": 2}

    def run(store: str, backend: str) -> dict[str, Any]:
        recipe = propray.Recipe.model_validate({**keys, "store": str(folder / store), "backend": backend})
        return propray.run(recipe, output=folder / f"{store}-out").iterations[-1]

    def stopping(trainer: Trainer) -> torch.Tensor:
        if trainer.state.step == 25 and (trainer.job.warm_start or task == "span_classification"):
            raise _StoppedError
        return step(trainer)

    step = Trainer.step
    with patch("propray.training.network._COMPILE_FROM_PASSES", 0 if "compiled" in name else 10**9):
        with patch.object(Trainer, "step", stopping), suppress(_StoppedError):
            run("stopped", "local")
        resumed, clean = run("stopped", "local"), run("clean", backend)
    assert resumed["training"]["drawn"] == clean["training"]["drawn"], "The resumed run drew other examples."
    # A GPU adds in no fixed order, so two runs do not end with the same weights.
    scores = [entry["dev"]["score"] for entry in (resumed, clean)]
    assert min(scores) > 0.5 and abs(scores[0] - scores[1]) < 0.15, f"The dev scores are {scores}."

    on_cpu = propray.load(resumed["model"], precision="fp32", device="cpu").predict(gold)
    propray.tag(folder / "gold.jsonl", folder / "tagged", model=resumed["model"], backend="local")
    compiled = propray.Model(resumed["model"], expected_rows=10**9 if "compiled" in name else 0).predict(gold)
    agreement = min(
        _agreement(on_cpu, other) for other in (formats.read_labelled(source_of(folder / "tagged")), compiled)
    )
    assert agreement > 0.95, f"Only {agreement:.1%} of the rows get what the CPU gives them."
    return f"dev {scores[0]:.2f} resumed and {scores[1]:.2f} clean; {agreement:.1%} of rows as on the CPU"


def _agreement(first: list[propray.Record], second: list[propray.Record]) -> float:
    def decisions(record: propray.Record) -> Any:
        return record.label, [(span.start, span.end, span.label) for span in record.spans or ()]

    return float(
        np.mean([decisions(one) == decisions(other) for one, other in zip(first, second, strict=True)])
    )
