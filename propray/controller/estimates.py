"""What a run will cost, from a sample of its pool and a few seconds of its encoders on this machine."""

import math
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from propray.controller.dry_run import MissingStages
from propray.controller.plan.iteration import Iteration
from propray.controller.plan.plan import Plan
from propray.controller.stages.word_vectors import with_encoder
from propray.formats import sampling
from propray.formats.vectors import read_vectors
from propray.nn.encoders import load_encoder, quiet
from propray.nn.gru import save_gru
from propray.nn.precision import best_precision, default_device, for_inference
from propray.paths import to_path
from propray.pool.clean import clean_units
from propray.pool.prepare import DROPPED, check_not_empty, protected_gold
from propray.recipe.model import is_vectors
from propray.records import Record
from propray.tasks import build_task
from propray.tasks.base import Example, Task
from propray.tasks.batching import collated, default_budget, run_batches, sorted_batches
from propray.tasks.tokenizing import Tokens
from propray.text.near_copies import Protected
from propray.training.network import initial_network

_SAMPLE_UNITS = 2000
_SECONDS_TIMED = 1.5
_START_SECONDS = {"ray": 45, "local": 3}
"""Of each training and each tagging pass."""
_BYTES_PER_SILVER_TOKEN = 30
"""The pool's slices, the soft labels and the encoded examples together."""


def of_pool(plan: Plan) -> tuple[dict[str, Any], list[Record]]:
    """The whole pool's size, and some of its units. A sample shows fewer duplicates than the whole has."""
    data = plan.recipe.data
    assert data.pool is not None
    records, tally, scale = sampling.sample(plan.parts, data.pool)
    tally.check(data.max_rejected)
    protected = Protected(protected_gold(data, plan.gold), data.unit, data.clean.near_copy)
    units, counts, _ = clean_units(records, data, protected)
    if data.clean.deduplicate:
        distinct = list({unit.text: unit for unit in units}.values())
        counts["duplicate"], units = len(units) - len(distinct), distinct
    check_not_empty(data, len(units), counts)
    some = random.Random(0).sample(units, min(len(units), _SAMPLE_UNITS))
    with _encoder_at_hand(plan.iterations[0]) as planned:
        tokens = _text_tokens(_task(planned), some)
    sample = {
        "sampled_rows": tally.accepted,
        "rejected": tally.rejected,
        "near_copies": counts["near_copy"],
        "dropped": {name: counts[name] for name in DROPPED},
        "units": len(units),
    }
    sizes = {"rows": tally.accepted, "units": len(units), "tokens": len(units) * tokens}
    return {**{name: round(size * scale) for name, size in sizes.items()}, "sample": sample}, some


def of_run(plan: Plan, pool_sample: Sequence[Record]) -> dict[str, Any]:
    """A given teacher or tagger is taken to be as fast as the recipe's encoder."""
    start = _START_SECONDS[plan.recipe.backend]
    speeds: dict[str, tuple[float, float, int]] = {}
    entries: list[dict[str, Any]] = []
    disk = peak = tagging = 0.0
    for spec in MissingStages(plan).specs:
        own = plan.variants.get(spec.variant, plan)
        train, method = spec.planned.recipe.train, own.recipe.method
        taught = spec.subset.training_records(own.gold, spec.planned.recipe)
        with _encoder_at_hand(spec.planned) as planned:
            task = _task(planned)
            gold = task.training_examples(taught)
            if planned.encoder_digest not in speeds:
                speeds[planned.encoder_digest] = _time_encoder(planned, task, own.gold.training_records)
        rows = own.silver_rows if spec.silver else 0
        unit_tokens, per_unit = _text_tokens(task, pool_sample), 1.0
        tagging_seconds = start + rows * unit_tokens * tagging if rows else 0
        example_tokens = _tokens(gold) / len(gold) if gold else unit_tokens
        silver_tokens = unit_tokens
        if plan.recipe.task_info.reads_spans:
            # The pool is taken to have spans as often as the gold.
            per_unit, silver_tokens = (
                len(gold) / len(taught) * unit_tokens / _text_tokens(task, taught),
                example_tokens,
            )
            tagging_seconds += rows * per_unit * silver_tokens * tagging
        training, tagging, weights = speeds[planned.encoder_digest]
        given, silver = spec.role == "teacher" and method.teacher, round(rows * per_unit)
        steps = 0 if given else spec.steps(len(gold), silver)
        ratio = method.ratio_at(spec.iteration) if rows else None
        share = float(method.gold_share(spec.iteration, len(gold), silver)) if ratio else 1
        trained = steps * train.batch_size * (share * example_tokens + (1 - share) * silver_tokens)
        dev, test = (
            _tokens(task.encode(s.records).examples) if s else 0 for s in (own.gold.dev, own.gold.test)
        )
        scored = dev * (1 + math.ceil(steps / train.steps_between_evaluations(steps))) + test
        entries.append(
            {
                "model": spec.title.lower(),
                "iteration": spec.iteration,
                "encoder": given or spec.planned.recipe.model.encoder,
                "silver_rows": rows,
                "ratio": ratio,
                "steps": steps,
                "batch_size": train.batch_size,
                "tagging_seconds": tagging_seconds,
                "training_seconds": start + trained * training + scored * tagging,
            }
        )
        disk += weights + rows * unit_tokens * _BYTES_PER_SILVER_TOKEN
        # A checkpoint holds the weights, the best ones and two moments, and is replaced by a second.
        peak = max(peak, 8 * weights)
    seconds = sum(entry["tagging_seconds"] + entry["training_seconds"] for entry in entries)
    return {
        "iterations": entries,
        "seconds": seconds,
        "disk_bytes": round(disk + peak),
        "device": str(default_device()),
    }


@contextmanager
def _encoder_at_hand(planned: Iteration) -> Iterator[Iteration]:
    """Of word vectors, only the first few are read."""
    model = planned.recipe.model
    if not is_vectors(model.encoder):
        yield planned
        return
    with tempfile.TemporaryDirectory(prefix="propray-") as folder, quiet():
        save_gru(*read_vectors(to_path(model.encoder), _SAMPLE_UNITS, ()), model.gru_size, Path(folder))
        yield with_encoder(planned, Path(folder))


def _text_tokens(task: Task, records: Sequence[Record]) -> float:
    """The mean per record."""
    tokens = Tokens(task.tokenizer, 0)
    found = tokens.encode([record.text for record in records])
    return sum(len(tokens.window(ids)) for ids, _ in found) / max(1, len(found))


def _task(planned: Iteration) -> Task:
    return build_task(planned.recipe.task, planned.recipe.model, planned.settings)


def _tokens(examples: Sequence[Example]) -> int:
    return sum(len(example["input_ids"]) for example in examples)


def _time_encoder(planned: Iteration, task: Task, records: list[Record]) -> tuple[float, float, int]:
    """Seconds per token in training and in tagging, and the bytes of the weights."""
    recipe, device = planned.recipe, default_device()
    train, gold = recipe.train, task.training_examples(records)
    precision = best_precision(device) if train.precision == "auto" else train.precision
    network: Any = initial_network(
        task, recipe.model, train.model_copy(update={"precision": precision}), device
    )
    network.train()
    weights = 4 * sum(parameter.numel() for parameter in network.parameters())
    # Batches are of similar lengths, and a typical token lies in a longer example than the median.
    typical = sorted(gold, key=lambda example: len(example["input_ids"]))[len(gold) * 2 // 3 :]
    batch = typical[: math.ceil(train.batch_size / train.accumulation)]

    def step() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = network(**{name: tensor.to(device) for name, tensor in task.collate(batch).items()})
        loss.backward()
        loss.item()

    training = _seconds(step) / _tokens(batch)
    # Tagging loads the encoder anew, with the attention that is best for it.
    network = task.network(load_encoder(recipe.model.encoder, recipe.model.revision, (0, 0)), 0).to(device)
    precision = best_precision(device) if recipe.tag.precision == "auto" else recipe.tag.precision
    network.eval().encoder = for_inference(network.encoder, precision, device, 0)
    unlabelled = task.encode(records).examples
    inputs = sorted(unlabelled, key=lambda example: len(example["input_ids"]))[len(unlabelled) * 2 // 3 :][
        :1024
    ]
    batches = sorted_batches(inputs, recipe.tag.token_budget or default_budget(device))[-1:-3:-1]
    tensors = collated(task, inputs, batches, device)
    tagging = _seconds(lambda: run_batches(network, batches, tensors, device))
    return training, tagging / _tokens([inputs[index] for batch in batches for index in batch]), weights


def _seconds(work: Callable[[], object]) -> float:
    """The mean over a few calls, after one to warm up."""
    work()
    started, calls = time.perf_counter(), 0
    while not calls or (time.perf_counter() - started < _SECONDS_TIMED and calls < 20):
        work()
        calls += 1
    return (time.perf_counter() - started) / calls
