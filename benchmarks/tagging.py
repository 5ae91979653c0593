"""Measures the speed of tagging on this machine's CPU cores.

    python benchmarks/tagging.py peers TEXT
    python benchmarks/tagging.py scaling TEXT
    python benchmarks/tagging.py startup TEXT RUN EXPORT...

TEXT is real text in any format that propray reads. Each round runs every contender once, and figures are
medians over the rounds. A rate runs from the first batch's start to the last one's end, and the rest of the
wall time is start-up. Heads are untrained, which costs the same.

peers: `propray tag` beside the usual alternatives, on the same sentences and encoder. The baseline is Ray
    Data with the transformers pipeline, one actor per core, at its best batch size and in propray's default
    precision. Faster contenders tag the sentences several times over, and the slowest a third of them.
scaling: the rate by the number of one-core actors, each of which has two shards to tag.
startup: the time and memory of a new process up to its first answer (Linux), for `propray.load(RUN)` and for
    its ONNX exports, and how far their predictions agree.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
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

from propray import formats, progress
from propray.api.inputs import source_of
from propray.backends.ray.session import RaySession
from propray.deploy.comparison import Comparison, unlabelled
from propray.deploy.onnx_export import open_export
from propray.nn.encoders import SAFE_LOADING, load_config, load_encoder, load_tokenizer, quiet_transformers
from propray.nn.precision import best_precision
from propray.records import SHARD_ROWS

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_ROWS_PER_CALL = 50
_LOAD = "import propray; model = propray.load(sys.argv[1], precision='fp32', device='cpu')"
_LOAD_EXPORT = "sys.path.insert(0, sys.argv[1]); from predict import Model; model = Model()"
_ANSWER = """import sys; {load}
model.predict([sys.argv[2]])
print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')), flush=True)"""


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


def peers(arguments: argparse.Namespace) -> None:
    # Repeated four times, these sentences fill one shard for each core.
    encoder, sentences = arguments.encoder, real_sentences(arguments.text, SHARD_ROWS // 4 * CORES)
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


def scaling(arguments: argparse.Namespace) -> None:
    encoder, sentences = arguments.encoder, real_sentences(arguments.text, 2 * SHARD_ROWS)
    rates: dict[int, list[float]] = {2**power: [] for power in range(CORES.bit_length())}
    with tempfile.TemporaryDirectory() as scratch, RaySession(Path(scratch, "ray.log")) as session:
        session.connect()
        model = save_untrained(load_encoder(encoder), load_tokenizer(encoder), Path(scratch, "model"))
        for _ in range(arguments.rounds):
            for actors, round_rates in rates.items():
                round_rates.append(
                    propray_tag(model, "auto", sentences * actors, workers=actors, cpus=1, gpus=0)[0]
                )
    for actors, round_rates in rates.items():
        ratios = [rate / single_rate for rate, single_rate in zip(round_rates, rates[1], strict=True)]
        times = f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{actors:3} actors {statistics.median(round_rates):8.1f}/s  {times}")


def first_answer(load: str, folder: str, text: str) -> tuple[float, float]:
    """Return the seconds until a new process has answered for the text, and its peak memory in megabytes."""
    command = [sys.executable, "-c", _ANSWER.format(load=load), folder, text]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        kilobytes = int(process.stdout.readline())
        return time.perf_counter() - started, kilobytes * 1024 / 1e6


def startup(arguments: argparse.Namespace) -> None:
    records = list(map(unlabelled, formats.read_labelled(source_of(arguments.text))[: arguments.rows]))

    sides = [(_LOAD, arguments.model), *((_LOAD_EXPORT, folder) for folder in arguments.exports)]
    rounds = [[first_answer(*side, records[0].text) for side in sides] for _ in range(1 + arguments.rounds)]
    (base_seconds, base_megabytes), *medians = np.median(rounds[1:], 0)
    print(f"propray.load: first answer in {base_seconds:.2f} s, peak {base_megabytes:.0f} MB")
    for folder, (seconds, megabytes) in zip(arguments.exports, medians, strict=True):
        agreement = Comparison.of(Path(arguments.model), open_export(Path(folder)), records).agreement()
        print(
            f"{folder}: first answer in {seconds:.2f} s ({seconds / base_seconds:.3f} of propray.load's), "
            f"peak {megabytes:.0f} MB ({megabytes / base_megabytes:.2f}), "
            f"the same spans or labels on {agreement['same_rows']:,} of {agreement['rows']:,} rows, "
            f"scores at most {agreement['largest_error']:.1g} apart"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {measure: commands.add_parser(measure.__name__) for measure in (peers, scaling, startup)}
    for measure, command in parsers.items():
        command.set_defaults(measure=measure)
        command.add_argument("text")
        command.add_argument("--rounds", type=int, default=3)
    parsers[peers].add_argument("--encoder", default="FacebookAI/roberta-base")
    parsers[peers].add_argument("--student", default=_MINILM)
    parsers[peers].add_argument("--only", default="", help="run the baseline and the names that start so")
    parsers[scaling].add_argument("--encoder", default=_MINILM)
    parsers[startup].add_argument("model", help="a run's output or a model folder")
    parsers[startup].add_argument("exports", nargs="+", help="ONNX exports of that model")
    parsers[startup].add_argument("--rows", type=int, default=2500, help="the most rows on which to compare")
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
