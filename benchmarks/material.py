"""Provides the speed benchmarks with sentences, untrained models, FLOP counts and the timing of `tag`."""

import os
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.inference.shards import read_totals
from propray.models.single import save_model
from propray.tasks import TASKS
from propray.text.units import cut

CORES = len(os.sched_getaffinity(0))
Timing = tuple[float, float]
"""A rate in sentences per second, and the start-up time in seconds."""
OUTSIDE_BIAS = 1.0
"""A bias towards the O tag, which makes an untrained head mark little text, as a trained one does."""


def real_sentences(text: str, count: int) -> list[str]:
    """Return a seeded sample of the sentences at the path `text`, with repeats only if it has too few."""
    records = formats.read_labelled(source_of(text))
    sentences = [unit.text for record in records for unit in cut(record, "sentence")]
    return random.Random(0).sample(sentences * (count // len(sentences) + 1), count)


def save_untrained(
    encoder: Any, tokenizer: Any, folder: Path, task: str = "tagging", head: str = "linear", labels: int = 0
) -> Path:
    """Save a model with this encoder and an untrained head to `folder`, and return the folder."""
    names = [f"label {number}" for number in range(labels)]
    gold = [propray.Record(name, "a", label=name, spans=[propray.Span(0, 1, name)]) for name in names]
    recipe = propray.Recipe.model_validate({"task": task, "model": {"head": head}})
    untrained = TASKS[task](tokenizer, TASKS[task].settings_for(recipe, gold))
    network: Any = untrained.network(encoder, 0.0)
    network.projection.bias.data[0] += OUTSIDE_BIAS
    save_model(folder, task, untrained, network, {})
    return folder


def propray_tag(model: Path, precision: str, sentences: list[str], **workers: Any) -> Timing:
    """Time `propray.tag` on the sentences."""
    with tempfile.TemporaryDirectory() as folder:
        # The size of the input decides that of a GPU's shards, which should be as for a large corpus.
        pq.write_table(pa.table({"text": sentences}), f"{folder}/in.parquet", compression="none")
        started = time.time()
        propray.tag(f"{folder}/in.parquet", f"{folder}/out", model=model, precision=precision, **workers)
        wall = time.time() - started
        ends = {shard: shard.stat().st_mtime for shard in Path(folder).glob("out/*.parquet")}
        busy = max(ends.values()) - min(end - read_totals(shard).seconds for shard, end in ends.items())
    return len(sentences) / busy, wall - busy


def flops_per_sentence(config: Any, tokenizer: Any, sentences: list[str]) -> float:
    """Return the mean FLOPs per sentence in the encoder's matrix products, without padding."""
    width, lengths = config.hidden_size, [len(ids) for ids in tokenizer(sentences)["input_ids"]]
    per_token = 2 * width * (4 * width + 2 * config.intermediate_size)
    return config.num_hidden_layers * sum(n * (per_token + 4 * width * n) for n in lengths) / len(lengths)


def matmul_ceiling(dtype: torch.dtype, device: torch.device) -> float:
    """Return the highest FLOP/s that any single large matrix product reaches on the device."""
    best = 0.0
    for size in (4096, 8192) if device.type == "cuda" else (1024, 2048, 3072):
        left, right = torch.randn(2, size, size, device=device).to(dtype)
        for _ in range(8):
            started = time.perf_counter()
            torch.nn.functional.linear(left, right)[0, 0].item()
            best = max(best, 2 * size**3 / (time.perf_counter() - started))
    return best
