"""Tagging speed against the transformers pipeline, on the same sentences, encoder and cores.

    python benchmarks/tagging.py data/ptc/dev-articles

Rates run from strings to spans and leave loading out. The contenders take turns, and each one's best
round counts, so that a busy moment on the machine cannot favour one. Heads are untrained, and both are
biased to mark little, as trained ones do.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, pipeline

import propray
from propray import formats
from propray.api import source_of
from propray.corpus.units import cut
from propray.inference.model import save_model
from propray.inference.precision import best_precision, default_device
from propray.nn.encoders import load_encoder, load_tokenizer, quiet
from propray.tasks import TASKS

OUTSIDE_BIAS = 1.0


def save_untrained(encoder: str, folder: Path) -> None:
    settings = TASKS["tagging"].settings_for(propray.Recipe(), [])
    task = TASKS["tagging"](load_tokenizer(encoder), settings)
    network: Any = task.network(load_encoder(encoder), 0.0)
    network.projection.bias.data[0] += OUTSIDE_BIAS
    save_model(folder, "tagging", task, network, {"encoder": encoder})


def contenders(encoder: str, folder: Path) -> dict[str, Callable[[list[str]], object]]:
    with quiet():
        model = AutoModelForTokenClassification.from_pretrained(
            encoder, id2label={0: "O", 1: "B-X", 2: "I-X"}
        )
    model.classifier.bias.data[0] += OUTSIDE_BIAS
    device = default_device()
    tagger = pipeline(
        "token-classification",
        model=model,
        tokenizer=load_tokenizer(encoder),
        aggregation_strategy="simple",
        device=device,
    )
    save_untrained(encoder, folder)
    precisions = dict.fromkeys(["fp32", best_precision(), *(["int8"] if device.type == "cpu" else [])])
    return {
        "pipeline, fp32": tagger,
        "pipeline, fp32, batches of 8": lambda texts: tagger(texts, batch_size=8),
        **{f"propray, {name}": propray.load(folder, precision=name).predict for name in precisions},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--sentences", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    records = formats.read_labelled(source_of(arguments.text))
    sentences = [unit.text for record in records for unit in cut(record, "sentence")]
    sentences = random.Random(0).sample(sentences, min(arguments.sentences, len(sentences)))
    torch.manual_seed(0)
    rates: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        taggers = contenders(arguments.encoder, Path(folder))
        for tagger in taggers.values():
            tagger(sentences[:16])
        for _ in range(arguments.rounds):
            for name, tagger in taggers.items():
                started = time.perf_counter()
                tagger(sentences)
                rates[name] = max(rates.get(name, 0), len(sentences) / (time.perf_counter() - started))

    threads = torch.get_num_threads()
    baseline = max(rate for name, rate in rates.items() if name.startswith("pipeline"))
    print(f"{arguments.encoder}, {len(sentences)} sentences, {default_device()}, {threads} threads")
    print(f"`auto` is {best_precision()} here. Ratios are to the faster pipeline.")
    for name, rate in rates.items():
        print(f"{name:30}{rate:9.1f} sentences/s{rate / baseline:7.2f} times")


if __name__ == "__main__":
    main()
