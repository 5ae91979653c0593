"""The sentences and untrained models that the speed benchmarks share, and the arithmetic that they cost."""

import random
import time
from pathlib import Path
from typing import Any

import torch

import propray
from propray import formats
from propray.api import source_of
from propray.corpus.units import cut
from propray.inference.model import save_model
from propray.tasks import TASKS

OUTSIDE_BIAS = 1.0
"""Makes an untrained head mark little, as a trained one does."""


def real_sentences(text: str, count: int) -> list[str]:
    """A seeded sample, with repeats only if the text is too short."""
    records = formats.read_labelled(source_of(text))
    sentences = [unit.text for record in records for unit in cut(record, "sentence")]
    return random.Random(0).sample(sentences * (count // len(sentences) + 1), count)


def save_untrained(encoder: Any, tokenizer: Any, folder: Path) -> Path:
    task = TASKS["tagging"](tokenizer, TASKS["tagging"].settings_for(propray.Recipe(), []))
    network: Any = task.network(encoder, 0.0)
    network.projection.bias.data[0] += OUTSIDE_BIAS
    save_model(folder, "tagging", task, network, {})
    return folder


def flops_per_sentence(config: Any, tokenizer: Any, sentences: list[str]) -> float:
    """In the encoder's matrix products, with no padding."""
    width, lengths = config.hidden_size, [len(ids) for ids in tokenizer(sentences)["input_ids"]]
    per_token = 2 * width * (4 * width + 2 * config.intermediate_size)
    return config.num_hidden_layers * sum(n * (per_token + 4 * width * n) for n in lengths) / len(lengths)


def matmul_ceiling(dtype: torch.dtype, device: torch.device) -> float:
    """The best FLOP/s that any single large product reaches."""
    best = 0.0
    for size in (4096, 8192) if device.type == "cuda" else (1024, 2048, 3072):
        left, right = torch.randn(2, size, size, device=device).to(dtype)
        for _ in range(8):
            started = time.perf_counter()
            torch.nn.functional.linear(left, right)[0, 0].item()
            best = max(best, 2 * size**3 / (time.perf_counter() - started))
    return best
