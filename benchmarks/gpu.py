"""Checks the CUDA path and measures its speed, without the Hub. `make gpu` runs this.

    python benchmarks/gpu.py [--text data/news] [--tokenizer FOLDER] [--peak 989] [--only checks]

The checks run side by side, each in a process of its own, and the rates then run alone. `--only` takes
`checks`, `rates` or the names that the output shows. Without a GPU the same code runs on the CPU, with a
small encoder.
"""

import argparse
import importlib.util
import multiprocessing
import os
import random
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import torch
from gpu_checks import CHECKS, SAMPLE
from gpu_rates import RATES, Bench
from material import CORES, real_sentences
from transformers import RobertaTokenizer

from propray.nn.encoders import load_tokenizer, quiet_transformers


def sample_sentences(count: int) -> list[str]:
    """Return sentences about as long as those of the web, each joined from two of the built-in sample's."""
    short, draw = real_sentences(str(SAMPLE / "pool.jsonl"), 1000), random.Random(0)
    return [f"{draw.choice(short).rstrip('.')}, and {draw.choice(short)}" for _ in range(count)]


def learn_tokenizer(sentences: list[str]) -> Any:
    specials = {name: index for index, name in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
    empty: Any = RobertaTokenizer(vocab=specials, merges=[])
    return empty.train_new_from_iterator(sentences[:20_000], 20_000, show_progress=False)


def passes(name: str, measure: Callable[[], str]) -> bool:
    """Print what `measure` returns, or else its traceback, and return whether it went through."""
    started = time.perf_counter()
    try:
        with quiet_transformers():
            print(f"{name}: {measure()} ({time.perf_counter() - started:.0f} s)", flush=True)
    except Exception:
        print(f"{name}: FAILED\n{traceback.format_exc()}", flush=True)
        return False
    return True


def run_checks(names: list[str], backend: str, folder: Path) -> list[bool]:
    tokenizer, context = learn_tokenizer(sample_sentences(2000)), multiprocessing.get_context("spawn")
    processes = max(1, CORES - 2) if torch.cuda.is_available() else 1
    with ProcessPoolExecutor(processes, context, torch.set_num_threads, (1,)) as executor:
        # Starting Ray for every check would take minutes.
        started = [
            executor.submit(
                passes, name, partial(CHECKS[name], tokenizer, "local" if number else backend, folder / name)
            )
            for number, name in enumerate(names)
        ]
        return [check.result() for check in as_completed(started)]


def run_rates(names: list[str], arguments: argparse.Namespace, folder: Path) -> list[bool]:
    count = arguments.sentences or (500_000 if torch.cuda.is_available() else 8000)
    sentences = real_sentences(arguments.text, count) if arguments.text else sample_sentences(count)
    tokenizer = load_tokenizer(arguments.tokenizer) if arguments.tokenizer else learn_tokenizer(sentences)
    bench = Bench(tokenizer, sentences, arguments.backend, arguments.peak, folder)
    print(bench, flush=True)
    return [passes(name, partial(bench.measure, name)) for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--text", help="real text to tag. Default: the built-in sample")
    parser.add_argument("--sentences", type=int, help="how many to tag. Default: 500,000 on a GPU")
    parser.add_argument("--tokenizer", help="a folder. Default: one that is learned from the text")
    parser.add_argument("--peak", type=float, help="the card's dense bf16 TFLOP/s. Default: measured")
    parser.add_argument("--backend", default="ray" if importlib.util.find_spec("ray") else "local")
    parser.add_argument("--only", nargs="+", choices=["checks", "rates", *CHECKS, *RATES], metavar="NAME")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    on_gpu = torch.cuda.is_available()
    device = torch.cuda.get_device_name() if on_gpu else "There is no GPU, so this says nothing of CUDA"
    print(f"{device}. torch {torch.__version__}, {CORES} cores.", flush=True)
    wanted, passed = set(arguments.only or ["checks", "rates"]), []
    with tempfile.TemporaryDirectory() as scratch:
        if checks := [name for name in CHECKS if wanted & {name, "checks"}]:
            passed += run_checks(checks, arguments.backend, Path(scratch))
        if rates := [name for name in RATES if wanted & {name, "rates"}]:
            passed += run_rates(rates, arguments, Path(scratch))
    sys.exit(0 if all(passed) else f"{passed.count(False)} of {len(passed)} failed.")


if __name__ == "__main__":
    main()
