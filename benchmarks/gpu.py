"""Measures the throughput of tagging workers that share one GPU, without Ray and without the Hub.

    python benchmarks/gpu.py data/ptc/train-articles --tokenizer FOLDER --peak 989

The encoder has RoBERTa-large's shape and random weights. Rates run from records to committed Parquet
shards. The same work with an encoder of no layers shows what the host alone can feed.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from material import flops_per_sentence, matmul_ceiling, real_sentences, save_untrained
from transformers import RobertaConfig, RobertaModel

from propray.inference.worker import InMemoryRows, Shard, ShardTagger, TagJob
from propray.nn.encoders import load_tokenizer
from propray.nn.precision import COMPILE_FROM_ROWS, best_precision, default_device
from propray.records import Record, chunks

CORES_PER_WORKER = 2
SHAPE = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_attention_heads": 16,
    "max_position_embeddings": 514,
}


def describe_device() -> tuple[str, str, float]:
    """Return the device's name, its best precision and the FLOP/s of its matrix products."""
    device, precision = default_device(), best_precision()
    name = torch.cuda.get_device_name() if device.type == "cuda" else "No GPU: this is the CPU"
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32)
    return name, precision, matmul_ceiling(dtype, device)


def time_worker(
    job: TagJob, expected_rows: int, sentences: list[str], ready: Any
) -> tuple[float, float, float]:
    """Tag the sentences, and return the times when loading began, tagging began and tagging ended.

    Loading includes tagging a first shard, so that compilation is not timed as tagging.
    """
    records = [Record(str(number), text) for number, text in enumerate(sentences)]
    with tempfile.TemporaryDirectory() as folder:
        shards = [Shard(InMemoryRows(chunk), Path(folder, str(n))) for n, chunk in enumerate(chunks(records))]
        loading = time.time()
        try:
            tagger = ShardTagger(job, expected_rows)
            list(tagger([Shard(shards[0].rows, Path(folder, "warm-up"))]))
        finally:
            ready.wait()
        started = time.time()
        list(tagger(shards))
        return loading, started, time.time()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--tokenizer", default="FacebookAI/roberta-large", help="a hub name or a folder")
    parser.add_argument("--peak", type=float, help="the card's dense bf16 TFLOP/s. Default: measured")
    parser.add_argument("--sentences", type=int, default=16_000, help="for each worker")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4, 8])
    parser.add_argument("--budgets", type=int, nargs="*", default=[], help="to try beside the default")
    arguments = parser.parse_args()
    max_workers = max(arguments.workers)
    os.environ["RAYON_NUM_THREADS"] = str(CORES_PER_WORKER)
    # The workers are forked first, while this process has no threads. It never touches the GPU itself.
    forking = multiprocessing.get_context("fork")
    with (
        forking.Manager() as manager,
        forking.Pool(max_workers, torch.set_num_threads, [CORES_PER_WORKER]) as pool,
        tempfile.TemporaryDirectory() as scratch,
    ):
        device, precision, ceiling = pool.apply(describe_device)
        peak = arguments.peak * 1e12 if arguments.peak else ceiling
        print(f"{device}, {precision}")
        print(f"Matrix products reach {ceiling / 1e12:.1f} TFLOP/s. Shares are of {peak / 1e12:.1f}.\n")
        sentences = real_sentences(arguments.text, arguments.sentences)
        tokenizer = load_tokenizer(arguments.tokenizer)

        runs = [("the host alone", 1, 0, None, 0)]
        runs += [("default", workers, 24, None, 0) for workers in arguments.workers]
        runs += [(f"budget {budget:,}", max_workers, 24, budget, 0) for budget in arguments.budgets]
        runs += [("compiled", max_workers, 24, None, COMPILE_FROM_ROWS)]
        for name, workers, layers, budget, expected_rows in runs:
            config = RobertaConfig.from_dict(
                {**SHAPE, "num_hidden_layers": layers, "vocab_size": len(tokenizer)}
            )
            folder = Path(scratch, str(layers))
            if not folder.exists():
                save_untrained(RobertaModel(config), tokenizer, folder)
            task = (TagJob(folder, precision, budget), expected_rows, sentences, manager.Barrier(workers))
            loading, started, ended = zip(*pool.starmap(time_worker, [task] * workers, 1), strict=True)
            rate = workers * len(sentences) / (max(ended) - min(started))
            share = rate * flops_per_sentence(config, tokenizer, sentences[:5000]) / peak
            print(
                f"{name:16}{workers:3} workers{rate:10,.0f}/s{share:7.1%} of the peak, "
                f"start-up {min(started) - min(loading):.0f} s"
            )


if __name__ == "__main__":
    main()
