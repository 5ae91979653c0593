"""Compares `propray tag` with the usual alternatives, on the same sentences, encoder and CPU cores.

    python benchmarks/tagging.py data/ptc/train-articles

The baseline is Ray Data with the transformers pipeline, one actor per core, at its best batch size and in
propray's default precision for this CPU.
A rate runs from the first batch's start to the last one's end, and the rest of the wall time is start-up.
Faster contenders tag the sentences several times over, and the slowest a third of them.
Heads are untrained, which costs the same. Each round runs every contender once, and figures are medians
over the rounds.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from material import (
    CORES,
    OUTSIDE_BIAS,
    Timing,
    flops_per_sentence,
    matmul_ceiling,
    propray_tag,
    real_sentences,
    save_untrained,
)
from transformers import AutoModelForTokenClassification, pipeline

from propray import progress
from propray.backends.ray.session import RaySession
from propray.nn.encoders import SAFE_LOADING, load_config, load_encoder, load_tokenizer, quiet_transformers
from propray.nn.precision import best_precision
from propray.records import CHUNK_ROWS

_ROWS_PER_CALL = 50


def classifier(encoder: str) -> Any:
    """Load the encoder as a transformers token classifier with an untrained head."""
    with quiet_transformers():
        model = AutoModelForTokenClassification.from_pretrained(
            encoder, id2label={0: "O", 1: "B-X", 2: "I-X"}, **SAFE_LOADING
        )
    model.classifier.bias.data[0] += OUTSIDE_BIAS
    return model.eval()


class PipelineActor:
    """A single-threaded transformers pipeline that records when each batch starts and ends."""

    def __init__(self, encoder: str, batch_size: int) -> None:
        torch.set_num_threads(1)
        self.batch_size = batch_size
        self.tagger = pipeline(
            "token-classification",
            model=classifier(encoder).to(torch.bfloat16 if best_precision() == "bf16" else torch.float32),
            tokenizer=load_tokenizer(encoder),
            aggregation_strategy="simple",
            device="cpu",
        )

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        started = time.time()
        entities = self.tagger(list(batch["text"]), batch_size=self.batch_size)
        return {"spans": [sum(map(len, entities))], "started": [started], "ended": [time.time()]}


def best_batch_size(encoder: str, sentences: list[str]) -> int:
    actor, seconds = PipelineActor(encoder, 1), {}
    actor({"text": sentences[:8]})
    for actor.batch_size in (1, 2, 4, 8, 32):
        timing = actor({"text": sentences[:64]})
        seconds[actor.batch_size] = timing["ended"][0] - timing["started"][0]
    torch.set_num_threads(CORES)
    return min(seconds, key=seconds.__getitem__)


def pipeline_alone(encoder: str, sentences: list[str]) -> Timing:
    """Time the transformers pipeline without Ray, at its default batch size and on all cores."""
    loading = time.time()
    actor = PipelineActor(encoder, 1)
    torch.set_num_threads(CORES)
    timing = actor({"text": sentences})
    return len(sentences) / (timing["ended"][0] - timing["started"][0]), timing["started"][0] - loading


def pipeline_on_ray(encoder: str, batch_size: int, sentences: list[str]) -> Timing:
    """Time the transformers pipeline under Ray Data, with one actor per core."""
    import ray.data

    ray.data.DataContext.get_current().enable_progress_bars = False
    started = time.time()
    rows = ray.data.from_items(
        [{"text": text} for text in sentences], override_num_blocks=len(sentences) // _ROWS_PER_CALL
    )
    batches = rows.map_batches(
        PipelineActor,
        fn_constructor_args=(encoder, batch_size),
        batch_size=_ROWS_PER_CALL,
        compute=ray.data.ActorPoolStrategy(size=CORES),
        num_cpus=1,
    ).take_all()
    busy = max(batch["ended"] for batch in batches) - min(batch["started"] for batch in batches)
    return len(sentences) / busy, time.time() - started - busy


@torch.inference_mode()
def hand_written(encoder: str, dtype: torch.dtype, sentences: list[str]) -> Timing:
    """Time a plain PyTorch loop on all cores, from text to the offsets of the marked tokens.

    It runs batches of 32 sentences, sorted by length.
    """
    loading = time.time()
    model, tokenizer = classifier(encoder).to(dtype), load_tokenizer(encoder)
    started = time.time()
    encoded = tokenizer(sentences, return_offsets_mapping=True, truncation=True)
    order = sorted(range(len(sentences)), key=lambda index: len(encoded["input_ids"][index]))
    marked = {}
    for first in range(0, len(order), 32):
        rows = order[first : first + 32]
        batch = tokenizer.pad({"input_ids": [encoded["input_ids"][row] for row in rows]}, return_tensors="pt")
        for row, tags in zip(rows, model(**batch).logits.argmax(2).tolist(), strict=True):
            marked[row] = [
                span for span, tag in zip(encoded["offset_mapping"][row], tags, strict=False) if tag
            ]
    return len(marked) / (time.time() - started), started - loading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--student", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--only", default="", help="run only the baseline and the contenders that start so")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    # Repeated four times, these sentences fill one shard for each core.
    encoder, sentences = arguments.encoder, real_sentences(arguments.text, CHUNK_ROWS // 4 * CORES)
    torch.manual_seed(0)
    cpu = torch.device("cpu")
    auto = best_precision(cpu)
    dtype = torch.bfloat16 if auto == "bf16" else torch.float32
    flops = flops_per_sentence(load_config(encoder, None), load_tokenizer(encoder), sentences)
    batch_size = best_batch_size(encoder, sentences)
    print(f"{encoder}, {len(sentences):,} sentences of {flops / 1e9:.2f} GFLOP, {CORES} cores")

    with tempfile.TemporaryDirectory() as scratch, RaySession(Path(scratch, "ray.log")) as session:
        session.connect()
        model, student = (
            save_untrained(load_encoder(name), load_tokenizer(name), Path(scratch, role))
            for role, name in (("model", encoder), ("student", arguments.student))
        )
        baseline = f"Ray Data and pipeline, batch {batch_size}"
        contenders: dict[str, Callable[[], Timing]] = {
            "pipeline alone": lambda: pipeline_alone(encoder, sentences[: len(sentences) // 3]),
            baseline: lambda: pipeline_on_ray(encoder, batch_size, sentences),
            f"hand-written loop, {auto}": lambda: hand_written(encoder, dtype, sentences * 2),
            f"propray, {auto}": lambda: propray_tag(model, auto, sentences * 4),
            "propray, int8": lambda: propray_tag(model, "int8", sentences * 4),
            f"propray, student in {auto}": lambda: propray_tag(student, auto, sentences * 16),
            "propray, student in int8": lambda: propray_tag(student, "int8", sentences * 16),
        }
        contenders = {
            name: run
            for name, run in contenders.items()
            if name == baseline or name.startswith(arguments.only)
        }
        ceilings = []
        rounds: list[dict[str, Timing]] = []
        for _ in range(arguments.rounds):
            ceilings.append(matmul_ceiling(dtype, cpu))
            rounds.append({})
            for name, contender in contenders.items():
                rounds[-1][name] = contender()
                progress.note(f"Round {len(rounds)}, {name}: {rounds[-1][name][0]:.1f}/s")

    print(f"The {auto} ceiling is {max(ceilings) / 1e9:.0f} GFLOP/s.\n")
    for name in contenders:
        rate, start_up = map(statistics.median, zip(*(timings[name] for timings in rounds), strict=True))
        ratios = [timings[name][0] / timings[baseline][0] for timings in rounds]
        times = f"{statistics.median(ratios):6.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
        share = f", {rate * flops / max(ceilings):.0%} of the ceiling" if name.endswith(f", {auto}") else ""
        print(f"{name:34}{rate:8.1f}/s {times}, start-up {start_up:.0f} s{share}")


if __name__ == "__main__":
    main()
