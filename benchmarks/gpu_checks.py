"""Checks that each task trains, resumes and tags on this machine's device, and agrees with the CPU.

`gpu.py` runs these. They use the built-in sample and a small random encoder, so they need no download. Each
describes its result, or raises an `AssertionError` if that is wrong.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch._dynamo.utils import counters
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.nn import attention, flat_encoders
from propray.nn.precision import default_device, release_device_memory
from propray.training.loop import Trainer

SAMPLE = Path(__file__).resolve().parents[1] / "jobs" / "sample"
_SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
_STEPS = 60
_STRICT_COMPILER = {"suppress_errors": False, "fail_on_recompile_limit_hit": True}
_MEMORY_LIMIT = 400e6


class _StoppedError(Exception):
    pass


def check_training(
    task: str,
    head: str | None,
    tokenizer: Any,
    backend: str,
    folder: Path,
    family: str = "roberta",
    attention_dropout: float = 0,
    compiled: bool = False,
) -> str:
    """Train with a stop and without, and tag. Attention dropout takes the padded path, and none the other."""
    # ModernBERT's layers are of three kinds.
    shape = {"num_hidden_layers": 4} if family == "modernbert" else {}
    _save_random(AutoModel, family, tokenizer, folder / "encoder", **shape)
    gold, keys = _gold(task), _recipe_keys(task, head, folder)
    keys["train"]["attention_dropout"] = attention_dropout
    if task != "span_classification":
        keys["data"]["pool"] = str(SAMPLE / "pool.jsonl")
        keys["method"] = {"iterations": 1, "silver_size": 500, "student_steps": _STEPS, "warm_start": True}
        keys["method"] |= {} if task == "regression" else {"labels": "soft", "relabel": 2}
    if task == "text_classification":
        keys["method"] |= {"neighbours": 5, "graph_encoder": str(folder / "encoder")}

    def run(store: str, backend: str) -> dict[str, Any]:
        recipe = propray.Recipe.model_validate({**keys, "store": str(folder / store), "backend": backend})
        return propray.run(recipe, output=folder / f"{store}-out").iterations[-1]

    def stopping(trainer: Trainer) -> torch.Tensor:
        if trainer.state.step == 25 and (trainer.job.warm_start or task == "span_classification"):
            raise _StoppedError
        return step(trainer)

    step, graphs_before = Trainer.step, counters["stats"]["unique_graphs"]
    with (
        patch("propray.training.network._COMPILE_FROM_PASSES", 0 if compiled else 10**9),
        patch.dict(flat_encoders._COMPILER_SETTINGS, _STRICT_COMPILER),
    ):
        with patch.object(Trainer, "step", stopping), suppress(_StoppedError):
            run("stopped", "local")
        resumed, clean = run("stopped", "local"), run("clean", backend)
        predicted = propray.Model(resumed["model"], expected_rows=10**9 if compiled else 0).predict(gold)
    assert resumed["training"]["drawn"] == clean["training"]["drawn"], "The resumed run drew other examples."
    # A GPU adds in no fixed order, so two runs do not end with the same weights.
    scores = [entry["dev"]["score"] for entry in (resumed, clean)]
    assert min(scores) > 0.5 and abs(scores[0] - scores[1]) < 0.15, f"The dev scores are {scores}."

    on_cpu = propray.load(resumed["model"], precision="fp32", device="cpu").predict(gold)
    propray.tag(folder / "gold.jsonl", folder / "tagged", model=resumed["model"], backend="local")
    tagged = formats.read_labelled(source_of(folder / "tagged"))
    agreement = min(_agreement(on_cpu, other) for other in (tagged, predicted))
    assert agreement > 0.95, f"Only {agreement:.1%} of the rows get what the CPU gives them."
    graphs = counters["stats"]["unique_graphs"] - graphs_before
    result = f"dev {scores[0]:.2f} resumed and {scores[1]:.2f} clean; {agreement:.1%} of rows as on the CPU"
    return f"{result}; {graphs} graphs" if compiled else result


def check_cascade(task: str, head: str, tokenizer: Any, backend: str, folder: Path) -> str:
    """Have a model teach the fast student, and compare their cascade on this device with that on the CPU."""
    _save_random(AutoModel, "roberta", tokenizer, folder / "encoder")
    shared = {"store": str(folder / "store"), "backend": "local"}
    propray.run(
        propray.Recipe.model_validate(_recipe_keys(task, head, folder) | shared), output=folder / "out"
    )
    keys = {"method.teacher": folder / "out", "data.pool": SAMPLE / "pool.jsonl", "tracking.enabled": False}
    propray.run("cpu/fast", keys | shared, output=folder / "fast")
    cascade = folder / "fast" / "cascade"
    on_cpu = propray.load(cascade, precision="fp32", device="cpu").predict(_gold(task))
    propray.tag(folder / "gold.jsonl", folder / "tagged", model=cascade, backend=backend)
    agreement = _agreement(on_cpu, formats.read_labelled(source_of(folder / "tagged")))
    passed_on = np.mean([row.columns["answered_by"] == "teacher" for row in on_cpu])
    assert agreement > 0.95 and passed_on, (
        f"{agreement:.1%} of the rows agree, of which {passed_on:.0%} passed."
    )
    return f"{agreement:.1%} of rows as on the CPU, and the teacher answered {passed_on:.0%}"


def check_imported_classifier(tokenizer: Any, backend: str, folder: Path) -> str:
    """Compare a transformers classifier's probabilities with those that transformers gives on the CPU."""
    model = _save_random(
        AutoModelForSequenceClassification, "roberta", tokenizer, folder, num_labels=3, initializer_range=0.2
    )
    texts = [record.text for record in _gold("tagging")]
    with torch.no_grad():
        wanted = model.eval()(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(1)
    predicted = propray.load(folder).predict(texts)
    found = [[(row.probs or {})[label] for label in model.config.id2label.values()] for row in predicted]
    error, spread = float((torch.tensor(found) - wanted).abs().max()), float(wanted.std(0).mean())
    assert error < min(0.03, spread / 2), (
        f"The probabilities are off by {error:.3f}, and spread by {spread:.3f}."
    )
    return f"no probability is more than {error:.4f} from that of transformers in fp32 on the CPU"


def check_attention_kernel(tokenizer: Any, backend: str, folder: Path) -> str:
    """Say whether the variable-length kernel is in use, since attention goes on without it in silence."""
    device, cases = default_device(), list(product((torch.bfloat16, torch.float16), (32, 64), (None, 64)))
    for case in cases:
        attention.check_kernel(device, *case)
    used = len(attention._checked_kernels.intersection(cases))
    return f"the variable-length kernel is used for {used} of {len(cases)} formats, head widths and reaches"


def check_out_of_memory(tokenizer: Any, backend: str, folder: Path) -> str:
    """Allow this process little memory, then tag, and train with a batch that cannot fit."""
    if not torch.cuda.is_available():
        return "needs a GPU"
    _save_random(AutoModel, "roberta", tokenizer, folder / "encoder", intermediate_size=16384)
    keys = {**_recipe_keys("tagging", "crf", folder), "store": str(folder / "store"), "backend": "local"}
    model = propray.load(propray.run(propray.Recipe.model_validate(keys), output=folder / "out").model)
    texts = [record.text for record in _gold("tagging")] * 20
    wanted = model.predict(texts)
    release_device_memory()
    torch.cuda.set_per_process_memory_fraction(_MEMORY_LIMIT / torch.cuda.mem_get_info()[1])
    try:
        agreement, failures = _agreement(wanted, model.predict(texts)), torch.cuda.memory_stats()["num_ooms"]
        keys["train"]["batch_size"] = 2048
        propray.run(propray.Recipe.model_validate(keys), output=folder / "large")
        message = "The training had enough memory."
    except propray.ProprayError as error:
        message = str(error)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "train.accumulation" in message, message
    assert failures and agreement > 0.99, f"{agreement:.1%} of the rows agree after {failures} failures."
    return f"{agreement:.1%} of rows as before, after {failures} failed allocations; {message}"


def _save_random(auto_class: Any, family: str, tokenizer: Any, folder: Path, **shape: Any) -> Any:
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **_SHAPE | shape
    )
    model = auto_class.from_config(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def _gold(task: str) -> list[propray.Record]:
    gold = [record for record in formats.read_labelled(source_of(SAMPLE / "test.jsonl")) if record.spans]
    labels = [(record.spans or ())[0].label for record in gold]
    if task == "text_classification":
        return [replace(record, label=label, spans=None) for record, label in zip(gold, labels, strict=True)]
    if task == "regression":
        scores = [{"score": sorted(set(map(str, labels))).index(str(label))} for label in labels]
        return [replace(row, columns=score, spans=None) for row, score in zip(gold, scores, strict=True)]
    return gold


def _recipe_keys(task: str, head: str | None, folder: Path) -> dict[str, Any]:
    """Write the task's gold, and return the keys that train the encoder in `folder` on it."""
    (folder / "gold.jsonl").write_text("".join(json.dumps(row.to_dict()) + "\n" for row in _gold(task)))
    train = {"steps": _STEPS, "eval_every": _STEPS, "checkpoint_every": 10}
    return {
        "task": task,
        "tracking": {"enabled": False},
        "data": {"train": str(folder / "gold.jsonl"), "dev_share": 0.2},
        "model": {"encoder": str(folder / "encoder"), "max_tokens": 64, **({"head": head} if head else {})},
        "train": {**train, "lr": 3e-3, "batch_size": 16, "masking": 0.1},
        "method": {"iterations": 0},
    }


def _agreement(first: list[propray.Record], second: list[propray.Record]) -> float:
    def decisions(record: propray.Record) -> Any:
        return record.label, [(span.start, span.end, span.label) for span in record.spans or ()]

    def agree(one: propray.Record, other: propray.Record) -> bool:
        if "score" in one.columns:
            return abs(one.columns["score"] - other.columns["score"]) < 0.05
        confidences = [record.columns.get("confidence", 0) for record in (one, other)]
        return decisions(one) == decisions(other) and np.ptp(confidences) < 0.1

    return float(np.mean([agree(one, other) for one, other in zip(first, second, strict=True)]))


_tagger = partial(check_training, "tagging", "linear")
CHECKS: dict[str, Callable[[Any, str, Path], str]] = {
    "crf": partial(check_training, "tagging", "crf", attention_dropout=0.1),
    "lstm": partial(check_training, "tagging", "lstm_crf"),
    "modernbert": partial(_tagger, family="modernbert"),
    "compiled": partial(_tagger, compiled=True),
    "compiled-modernbert": partial(_tagger, family="modernbert", attention_dropout=0.1, compiled=True),
    "span-classifier": partial(check_training, "span_classification", "span_cls"),
    "text-classifier": partial(check_training, "text_classification", "cosine"),
    "regression": partial(check_training, "regression", None),
    "cascade": partial(check_cascade, "text_classification", "cosine"),
    "gate": partial(check_cascade, "tagging", "linear"),
    "imported-classifier": check_imported_classifier,
    "attention-kernel": check_attention_kernel,
    "out-of-memory": check_out_of_memory,
}
"""Each takes a tokenizer, a backend and a folder to work in."""
