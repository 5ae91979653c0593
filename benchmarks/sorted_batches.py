"""Compares training speed on the mixer's flat batches of similar lengths and on random, padded batches.

    python benchmarks/sorted_batches.py validation.csv

Both train on the same examples, in alternating steps, so that a drift in the machine's speed hits both.
"""

import argparse
import random
import time
from fractions import Fraction
from typing import Any

import numpy as np
import torch

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.formats.labels import normalise_labels
from propray.nn.attention import IMPLEMENTATION
from propray.nn.batch import pack
from propray.nn.encoders import load_encoder, load_tokenizer
from propray.tasks import TASKS
from propray.tasks.from_records import encode_records
from propray.training.mixer import Mixer
from propray.training.optimizers import make_optimizer

BATCH, TOKENS = 16, 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gold", help="labelled texts")
    parser.add_argument("--encoder", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    parser.add_argument("--steps", type=int, default=32)
    arguments = parser.parse_args()
    keys = {"task": "text_classification", "model": {"max_tokens": TOKENS, "long_text": "start"}}
    recipe = propray.Recipe.model_validate(keys)
    gold = normalise_labels(formats.read_labelled(source_of(arguments.gold)), arguments.gold)
    task = TASKS[recipe.task](
        load_tokenizer(arguments.encoder, None), TASKS[recipe.task].settings_for(recipe, gold)
    )
    examples = encode_records(task, gold, "hard").examples
    lengths = examples["input_ids"].lengths.tolist()
    network: Any = task.network(load_encoder(arguments.encoder, None, (0.1, 0)), 0.1).train()
    network.get_submodule("encoder.embeddings.word_embeddings").requires_grad_(False)
    optimizer = make_optimizer(network, recipe.train)

    mixer = Mixer(
        [len(lengths)],
        [Fraction(1)],
        BATCH,
        arguments.steps,
        0,
        lambda draw: lengths[draw.row],
    )
    sorted_batches = [[draw.row for draw in mixer.batch(step)] for step in range(arguments.steps)]
    shuffled = random.Random(0).sample(
        [example for batch in sorted_batches for example in batch], BATCH * len(sorted_batches)
    )
    batches = {
        "sorted": sorted_batches,
        "unsorted": [shuffled[first : first + BATCH] for first in range(0, len(shuffled), BATCH)],
    }
    seconds, tokens = dict.fromkeys(batches, 0.0), dict.fromkeys(batches, 0)
    # Step -1 warms up.
    for step in range(-1, arguments.steps):
        for name, step_batches in batches.items():
            network.encoder.set_attn_implementation(IMPLEMENTATION if name == "sorted" else "sdpa")
            started, batch = time.perf_counter(), pack(examples, np.array(step_batches[step]))
            network(batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            if step >= 0:
                seconds[name] += time.perf_counter() - started
                tokens[name] += len(batch.tokens.row) if name == "sorted" else batch.tokens.mask.numel()
    for name in batches:
        rate, length = len(shuffled) / seconds[name], tokens[name] / len(shuffled)
        print(f"{name}: {rate:.1f} examples a second, of {length:.0f} tokens with padding")
    print(f"Sorted batches train {seconds['unsorted'] / seconds['sorted']:.2f} times as fast, in fp32.")


if __name__ == "__main__":
    main()
