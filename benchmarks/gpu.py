"""Checks the CUDA path and measures its speed, without the Hub. `make gpu` runs this.

    python benchmarks/gpu.py [--text data/ptc/train-articles] [--tokenizer FOLDER] [--peak 989]

The encoder has RoBERTa-large's shape and random weights. Rates are those of `propray.tag` and `propray.run`
with default settings, without start-up, on Ray if that is installed and otherwise in this process. Without a
GPU the same code runs on the CPU, with a small encoder.
"""

import argparse
import importlib.util
import json
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gpu_checks
import torch
from material import (
    OUTSIDE_BIAS,
    flops_per_sentence,
    matmul_ceiling,
    propray_tag,
    real_sentences,
    save_untrained,
)
from torchcrf import CRF
from transformers import (
    RobertaConfig,
    RobertaForTokenClassification,
    RobertaModel,
    RobertaTokenizer,
    pipeline,
)

import propray
from propray.nn.encoders import load_tokenizer
from propray.nn.precision import best_precision, default_device, release_device_memory

_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "num_hidden_layers": 24}
_SMALL = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2, "num_hidden_layers": 2}
_BATCH_SIZE = 32
_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def sample_sentences(count: int) -> list[str]:
    """Return sentences about as long as those of the web, each joined from two of the built-in sample's."""
    short, draw = real_sentences(str(gpu_checks.SAMPLE / "pool.jsonl"), 1000), random.Random(0)
    return [f"{draw.choice(short).rstrip('.')}, and {draw.choice(short)}" for _ in range(count)]


def pipeline_rate(config: Any, tokenizer: Any, sentences: list[str], dtype: torch.dtype) -> float:
    """Return the sentences a second of the transformers pipeline, at its best batch size."""
    model: Any = RobertaForTokenClassification(
        RobertaConfig.from_dict({**config.to_dict(), "id2label": {0: "O", 1: "B-X", 2: "I-X"}})
    )
    model.classifier.bias.data[0] += OUTSIDE_BIAS
    options: dict[str, Any] = {"aggregation_strategy": "simple", "device": default_device()}
    tagger = pipeline("token-classification", model=model.to(dtype).eval(), tokenizer=tokenizer, **options)
    tagger(sentences[:64], batch_size=32)
    rates = []
    for batch_size in (32, 256):
        started = time.perf_counter()
        tagger(sentences, batch_size=batch_size)
        rates.append(len(sentences) / (time.perf_counter() - started))
    return max(rates)


def plain_training_rate(
    config: Any, tokenizer: Any, sentences: list[str], steps: int, precision: str
) -> float:
    """Return the examples a second of a plain loop over padded batches, with transformers and pytorch-crf."""
    device = default_device()
    parts = [RobertaModel(config), torch.nn.Linear(config.hidden_size, 3), CRF(3, batch_first=True)]
    encoder, projection, crf = network = torch.nn.ModuleList(parts).to(device).train()
    optimizer = torch.optim.AdamW(network.parameters(), 2e-5, fused=True)
    for step in range(steps + 1):
        if step == 1:
            started = time.perf_counter()
        texts = sentences[step * _BATCH_SIZE : (step + 1) * _BATCH_SIZE]
        batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt").to(
            device
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            emissions = projection(encoder(**batch).last_hidden_state)
        mask = batch["attention_mask"]
        loss = -crf(emissions.float(), torch.zeros_like(mask), mask.bool(), reduction="mean")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    loss.item()
    return steps * _BATCH_SIZE / (time.perf_counter() - started)


def training_rate(encoder: Path, sentences: list[str], steps: int, backend: str) -> float:
    """Return the examples a second of a CRF tagger's training."""
    with tempfile.TemporaryDirectory() as folder:
        rows = ({"text": text, "spans": [{"start": 0, "end": len(text.split()[0])}]} for text in sentences)
        Path(folder, "gold.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        keys = {
            "backend": backend,
            "store": f"{folder}/store",
            "tracking": {"enabled": False},
            "data": {"train": f"{folder}/gold.jsonl", "dev_share": 0},
            "model": {"encoder": str(encoder), "head": "crf"},
            "train": {"steps": steps, "batch_size": _BATCH_SIZE, "eval_every": steps},
            "method": {"iterations": 0},
        }
        result = propray.run(propray.Recipe.model_validate(keys), output=f"{folder}/out")
    return result.iterations[0]["training"]["examples_per_second"]


def print_rates(tokenizer: Any, sentences: list[str], backend: str, peak: float | None, folder: Path) -> None:
    device, precision = default_device(), best_precision()
    on_gpu, ceiling = device.type == "cuda", matmul_ceiling(_DTYPES[precision], device)
    peak = peak * 1e12 if peak else ceiling
    print(
        f"Matrix products reach {ceiling / 1e12:.2f} TFLOP/s in {precision}. Shares are of {peak / 1e12:.2f}."
    )
    shape = {**(_LARGE if on_gpu else _SMALL), "max_position_embeddings": 514, "vocab_size": len(tokenizer)}
    config = RobertaConfig.from_dict(shape)
    flops = flops_per_sentence(config, tokenizer, sentences[:5000])

    def report(name: str, rate: float, passes: int = 1) -> None:
        print(f"{name:34}{rate:10,.0f}/s{passes * rate * flops / peak:7.1%} of the peak", flush=True)
        release_device_memory()

    report(
        "The transformers pipeline", pipeline_rate(config, tokenizer, sentences[:2000], _DTYPES[precision])
    )
    encoder = RobertaModel(config)
    linear, crf = (save_untrained(encoder, tokenizer, folder / head, head=head) for head in ("linear", "crf"))
    report(f"propray tag, {backend}", propray_tag(linear, "auto", sentences, backend=backend)[0])
    report("propray tag with a CRF, local", propray_tag(crf, "auto", sentences, backend="local")[0])
    with patch("propray.nn.precision.COMPILE_FROM_ROWS", 0):
        # The first call fills the compiler's cache.
        propray_tag(linear, "auto", sentences[:2000], backend="local")
        report("propray tag, compiled, local", propray_tag(linear, "auto", sentences, backend="local")[0])
    steps = 200 if on_gpu else 20
    rate = plain_training_rate(config, tokenizer, sentences, steps // 2, precision)
    report("A plain loop with pytorch-crf", rate, passes=3)
    rate = training_rate(linear / "encoder", sentences[:4000], steps, backend)
    report(f"propray run with a CRF, {backend}", rate, passes=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--text", help="real text to tag. Default: the built-in sample")
    parser.add_argument("--tokenizer", help="a folder. Default: one that is learned from the text")
    parser.add_argument("--peak", type=float, help="the card's dense bf16 TFLOP/s. Default: measured")
    parser.add_argument("--backend", default="ray" if importlib.util.find_spec("ray") else "local")
    parser.add_argument("--only", choices=["checks", "rates"], help="one half. Default: both")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    on_gpu = torch.cuda.is_available()
    print(torch.cuda.get_device_name() if on_gpu else "There is no GPU, so this says nothing of CUDA.")
    count = 500_000 if on_gpu else 8000
    sentences = real_sentences(arguments.text, count) if arguments.text else sample_sentences(count)
    if arguments.tokenizer:
        tokenizer = load_tokenizer(arguments.tokenizer)
    else:
        specials = {name: index for index, name in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
        empty: Any = RobertaTokenizer(vocab=specials, merges=[])
        tokenizer = empty.train_new_from_iterator(sentences[:20_000], 20_000, show_progress=False)

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for number, name in enumerate(() if arguments.only == "rates" else gpu_checks.CASES):
            # Starting Ray for every case would take minutes.
            backend = "local" if number else arguments.backend
            try:
                print(
                    f"{name}: {gpu_checks.check(name, tokenizer, backend, Path(scratch, str(number)))}",
                    flush=True,
                )
            except Exception:
                failures += 1
                print(f"{name}: FAILED\n{traceback.format_exc()}", flush=True)
        if arguments.only != "checks":
            print_rates(tokenizer, sentences, arguments.backend, arguments.peak, Path(scratch))
    sys.exit(f"{failures} checks failed." if failures else 0)


if __name__ == "__main__":
    main()
