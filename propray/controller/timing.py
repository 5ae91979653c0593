"""Times the real training step and the real tagger on this machine, for the estimate that `check` gives."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from propray.arrays import Examples, take_examples
from propray.controller.plan.iteration import Iteration
from propray.inference.shards import InMemoryRows, Shard
from propray.inference.worker import ShardTagger, TagJob
from propray.nn.precision import best_precision, default_device, release_device_memory
from propray.paths import AnyPath
from propray.recipe.schema import Recipe
from propray.records import FIELDS, Record
from propray.tasks.from_records import as_table
from propray.training.distributed import ProcessGroup
from propray.training.examples import write_examples
from propray.training.job import Source, TrainJob
from propray.training.loop import Trainer

_SECONDS_TIMED = 1.5
_MAX_STEPS_TIMED = 20
_CHARACTERS_IN_FIRST_SHARD = 500
_MAX_CHARACTERS_IN_SHARD = 500_000


class Speed(NamedTuple):
    """A model's measured speed on this machine, and the size of its weights."""

    training_seconds_per_token: float
    tagging_seconds_per_token: float
    weight_bytes: int


def measure_speed(planned: Iteration, examples: Examples, records: Sequence[Record]) -> Speed:
    """Train a throwaway model on some of `examples` for a few seconds, then tag some of `records` with it."""
    # Batches hold similar lengths, and a typical token lies in a longer example than the median one.
    by_length = examples["input_ids"].lengths.argsort(kind="stable")
    train = planned.recipe.train
    # One forward pass is timed, since a whole step with much accumulation could take minutes.
    rows = by_length[len(by_length) * 2 // 3 :][: math.ceil(train.batch_size / train.accumulation)]
    batch = take_examples(examples, rows)
    tokens_per_step = len(batch["input_ids"].values)
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        trainer = Trainer(_train_job(planned, batch, Path(scratch)), ProcessGroup(default_device()))
        training = _seconds_per_step(trainer) / tokens_per_step
        weight_bytes = sum(parameter.nbytes for parameter in trainer.network.parameters())
        model = trainer.save()
        # The optimiser's state must not stay in memory beside the tagger.
        del trainer
        release_device_memory()
        return Speed(training, _tagging_seconds_per_token(model, planned.recipe, records), weight_bytes)


def _train_job(planned: Iteration, batch: Examples, folder: Path) -> TrainJob:
    """Return a job whose every step trains on `batch` in one forward pass."""
    recipe = planned.recipe
    precision = best_precision() if recipe.train.precision == "auto" else recipe.train.precision
    write_examples([batch], folder / "gold.arrow")
    changes = {
        "precision": "bf16" if precision == "bf16" else "fp32",
        "batch_size": batch["input_ids"].row_count,
        "accumulation": 1,
        # The step does the same work at any rate, and at zero no recipe can make it diverge.
        "lr": 0.0,
        "head_lr": None,
    }
    return TrainJob(
        task=recipe.task,
        settings=planned.settings,
        model=recipe.model,
        train=recipe.train.model_copy(update=changes),
        seed=recipe.seed,
        steps=1 + _MAX_STEPS_TIMED,
        sources=[Source("gold", [folder / "gold.arrow"], Fraction(1))],
        transforms=[],
        dev=[],
        warm_start=None,
        checkpoint=folder / "checkpoint.pt",
        events=folder / "events.jsonl",
        output=folder,
    )


def _seconds_per_step(trainer: Trainer) -> float:
    """Return the mean over a few steps, after one to warm up. Reading the loss waits for the device."""
    trainer.step().item()
    started, steps = time.perf_counter(), 0
    while steps < _MAX_STEPS_TIMED and (not steps or time.perf_counter() - started < _SECONDS_TIMED):
        trainer.step().item()
        steps += 1
    return (time.perf_counter() - started) / steps


def _tagging_seconds_per_token(model: AnyPath, recipe: Recipe, records: Sequence[Record]) -> float:
    """Tag ever larger shards until one takes long enough to time. The earlier ones warm the tagger up."""
    tag, tag_columns = recipe.tag, recipe.model.tag_columns
    columns = list(as_table([], tag_columns).schema)[len(FIELDS) :]
    tagger = ShardTagger(TagJob(model, tag.precision, tag.token_budget, silver=True, columns=columns))
    if recipe.task_info.reads_spans:
        records = [record for record in records if record.spans]
    max_characters = min(_MAX_CHARACTERS_IN_SHARD, sum(len(record.text) for record in records))
    characters = min(_CHARACTERS_IN_FIRST_SHARD, math.ceil(max_characters / 2))
    is_warm = False
    while True:
        rows = InMemoryRows(as_table(_first_characters(records, characters), tag_columns))
        (totals,) = tagger([Shard(rows, model.with_name(f"{characters}.parquet"))])
        if characters >= max_characters or (is_warm and totals.seconds >= _SECONDS_TIMED / 2):
            return totals.seconds / max(1, totals.tokens)
        is_warm = totals.tokens > 0
        characters *= 2


def _first_characters(records: Sequence[Record], characters: int) -> list[Record]:
    """Return the first records, with the last one cut so that they hold this many characters in all."""
    taken = []
    for record in records:
        text = record.text[:characters]
        spans = record.spans and [span for span in record.spans if span.end <= len(text)]
        taken.append(replace(record, text=text, spans=spans))
        characters -= len(text)
        if not characters:
            break
    return taken
