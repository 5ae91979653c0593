"""Estimates a run's cost from a sample of its pool and a few seconds of its encoders on this machine."""

import math
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from propray.annotate.forecast import tagging_seconds_per_byte
from propray.controller.dry_run import MissingStages
from propray.controller.plan.encoder_budget import examples_for_graph
from propray.controller.plan.iteration import Iteration
from propray.controller.plan.plan import Plan
from propray.controller.stages.baseline import MAX_TRAINING_ROWS
from propray.controller.stages.train import TrainSpec
from propray.controller.stages.word_vectors import with_encoder
from propray.controller.timing import Speed, measure_speed
from propray.formats import sampling
from propray.formats.files.vectors import read_vectors
from propray.gold.gold import Gold
from propray.inference.worker import TagJob
from propray.models.folder import propray_model_at
from propray.nn.encoders import quiet_transformers
from propray.nn.gru import save_gru
from propray.nn.precision import default_device
from propray.paths import to_path
from propray.pool.clean import clean_units
from propray.pool.prepare import DROP_REASONS, check_not_empty, protected_gold
from propray.recipe.method import Method
from propray.recipe.model import is_word_vector_file
from propray.recipe.tasks import SCORE
from propray.recipe.values import NGRAMS
from propray.records import Record, Span
from propray.tasks import build_task
from propray.tasks.base import Task
from propray.tasks.from_records import encode_records
from propray.tasks.tokenizing import Tokens
from propray.text.flat import FlatTexts
from propray.text.near_copies import ProtectedGold

_SAMPLE_UNITS = 2000
_START_SECONDS = {"ray": 45, "auto": 45, "local": 3}
"""The start-up time of each training and each tagging pass, by backend."""
_FITTING_SECONDS_PER_BYTE = 1e-6
_BYTES_PER_SILVER_TOKEN = 30
"""The disk space that a token takes in the pool's slices, soft labels and encoded examples together."""


def estimate_pool(plan: Plan) -> tuple[dict[str, Any], list[Record]]:
    """Estimate the size of the whole pool from a sample, and return it with some of the sampled units.

    A sample shows fewer duplicates than the whole pool has.
    """
    data = plan.recipe.data
    assert data.pool is not None
    records, row_counts, scale = sampling.sample(plan.parts, data.pool)
    row_counts.check(data.max_rejected)
    protected = ProtectedGold(protected_gold(data, plan.gold), data.unit, data.clean.near_copy)
    units, counts, _ = clean_units(records, data, protected)
    if data.clean.deduplicate:
        distinct = list({unit.text: unit for unit in units}.values())
        counts["duplicate"], units = len(units) - len(distinct), distinct
    check_not_empty(data, len(units), counts)
    sampled_units = random.Random(0).sample(units, min(len(units), _SAMPLE_UNITS))
    tokens_per_unit = _tokens_per_unit(plan.iterations[0], sampled_units)
    sample_report = {
        "sampled_rows": row_counts.accepted,
        "rejected": row_counts.rejected,
        "near_copies": counts["near_copy"],
        "dropped": {name: counts[name] for name in DROP_REASONS},
        "units": len(units),
    }
    sizes = {"rows": row_counts.accepted, "units": len(units), "tokens": len(units) * tokens_per_unit}
    scaled_sizes = {name: round(size * scale) for name, size in sizes.items()}
    texts = pa.array([unit.text for unit in sampled_units])
    selection = selector.estimate(texts) if (selector := plan.selection) else None
    # The run searches further than this sample, so it may find a few units where the sample has none.
    share = max(selection["on_task_share"], 1 / len(texts)) if selection else 1
    scaled_sizes["on_task_units"] = math.ceil(share * scaled_sizes["units"])
    return {**scaled_sizes, "sample": sample_report, "selection": selection}, sampled_units


def estimate_run(plan: Plan, pool_sample: Sequence[Record]) -> dict[str, Any]:
    """Estimate the time of each model of the plan, and the disk space of the whole run.

    An external teacher or tagger is taken to be as fast as the recipe's encoder.
    """
    start_seconds = _START_SECONDS[plan.recipe.backend]
    speeds: dict[str, Speed] = {}
    entries: list[dict[str, Any]] = []
    stored_bytes = checkpoint_bytes = 0.0
    teacher_seconds_per_token = 0.0
    for spec in MissingStages(plan).specs:
        variant = plan.variants.get(spec.variant, plan)
        train, method = spec.planned.recipe.train, variant.recipe.method
        if spec.planned.recipe.uses_ngrams or method.name == "from_examples":
            entry, text_bytes = _ngram_entry(spec, variant, pool_sample, teacher_seconds_per_token)
            entries.append(entry)
            stored_bytes += text_bytes
            continue
        gold_records = spec.subset.training_records(variant.gold, spec.planned.recipe)
        with _with_loadable_encoder(spec.planned) as planned:
            task = _build_task_for(planned)
            gold_examples = encode_records(task, gold_records, "hard").examples["input_ids"].lengths
            if planned.encoder_digest not in speeds:
                timed = variant.gold.training_records or _with_any_label(pool_sample, planned)
                examples = encode_records(task, timed, "hard").examples
                speeds[planned.encoder_digest] = measure_speed(planned, examples, timed)
        speed = speeds[planned.encoder_digest]

        silver_rows = variant.silver_rows if spec.silver else 0
        tokens_per_unit = _mean_text_tokens(task, pool_sample)
        tokens_per_gold = float(gold_examples.mean()) if len(gold_examples) else tokens_per_unit
        tagged_tokens = silver_rows * tokens_per_unit
        if plan.recipe.task_info.reads_spans:
            # The pool is taken to have spans as often as the gold, and each span is an example.
            spans_per_token = len(gold_examples) / len(gold_records) / _mean_text_tokens(task, gold_records)
            silver_examples, tokens_per_silver = round(tagged_tokens * spans_per_token), tokens_per_gold
            tagged_tokens += silver_examples * tokens_per_silver
        else:
            silver_examples, tokens_per_silver = silver_rows, tokens_per_unit

        steps = 0 if _given_teacher(spec, method) else spec.steps(len(gold_examples), silver_examples)
        gold_share = 1.0
        if silver_rows:
            gold_share = float(method.gold_share(spec.iteration, len(gold_examples), silver_examples))
        tokens_per_example = gold_share * tokens_per_gold + (1 - gold_share) * tokens_per_silver
        trained_tokens = steps * train.batch_size * tokens_per_example
        evaluations = math.ceil(steps / train.steps_between_evaluations(steps))
        scored_tokens = _scored_tokens(task, variant.gold, evaluations)
        if relabelling := spec.relabelling(variant.warm_start(spec.iteration)):
            # The first round needs the network only to find neighbours.
            rounds_predicted = relabelling.rounds - (0 if relabelling.uses_graph else 1)
            silver_tokens = steps * train.batch_size * (1 - gold_share) * tokens_per_silver
            scored_tokens += round(silver_tokens * rounds_predicted / relabelling.rounds)
            if relabelling.graph_encoder:
                added = examples_for_graph(spec.planned.recipe, relabelling.graph_encoder, silver_examples)
                scored_tokens += round(added * tokens_per_silver)
        if not entries and plan.recipe.task_info.has_baseline:
            # The baseline embeds its training rows, and dev and test once.
            baseline_rows = min(len(gold_examples), MAX_TRAINING_ROWS)
            scored_tokens += round(baseline_rows * tokens_per_gold) + _scored_tokens(task, variant.gold, 0)
        tagging = start_seconds + tagged_tokens * teacher_seconds_per_token
        training = start_seconds + trained_tokens * speed.training_seconds_per_token
        training += scored_tokens * speed.tagging_seconds_per_token
        entry = _entry(spec, variant, spec.planned.recipe.model.encoder, silver_rows, tagging, training)
        entries.append(entry | {"steps": steps, "batch_size": train.batch_size})
        teacher_seconds_per_token = speed.tagging_seconds_per_token
        stored_bytes += speed.weight_bytes + silver_rows * tokens_per_unit * _BYTES_PER_SILVER_TOKEN
        # A checkpoint holds the weights, the best ones and two moments, and is replaced by a second.
        checkpoint_bytes = max(checkpoint_bytes, 8 * speed.weight_bytes)
    return {
        "iterations": entries,
        "seconds": sum(entry["tagging_seconds"] + entry["training_seconds"] for entry in entries),
        "disk_bytes": round(stored_bytes + checkpoint_bytes),
        "device": str(default_device()),
    }


def _ngram_entry(
    spec: TrainSpec, plan: Plan, sample: Sequence[Record], teacher_seconds_per_token: float
) -> tuple[dict[str, Any], float]:
    """Return the entry of an n-gram model, or of its given teacher, and the bytes of text that it stores.

    A teacher that is a propray model is timed on the sample. Fitting is taken to have its usual rate.
    """
    recipe, method = spec.planned.recipe, plan.recipe.method
    rows = plan.silver_rows if spec.silver or method.name == "from_examples" else 0
    rows = min(plan.pool_units, rows + method.search_rounds * (rows // 10))
    bytes_per_unit = sum(len(unit.text.encode()) for unit in sample) / max(1, len(sample))
    tagging = rows * teacher_seconds_per_token * _tokens_per_unit(plan.iterations[0], sample)
    if rows and (teacher := method.teacher_name and propray_model_at(method.teacher_name)):
        job = TagJob(teacher, recipe.tag.precision, trusted=method.trust_remote_code)
        tagging = rows * bytes_per_unit * tagging_seconds_per_byte(job, sample)
    learned = rows * bytes_per_unit + sum(len(record.text) for record in plan.gold.training_records)
    start = _START_SECONDS[recipe.backend]
    training = start + learned * _FITTING_SECONDS_PER_BYTE * (1 + method.search_rounds / 2)
    entry = _entry(spec, plan, NGRAMS, rows, start + tagging, 0 if _given_teacher(spec, method) else training)
    return entry | {"steps": 0, "batch_size": 0}, rows * bytes_per_unit


def _entry(
    spec: TrainSpec, plan: Plan, encoder: str, rows: int, tagging_seconds: float, training_seconds: float
) -> dict[str, Any]:
    """Return what the entries of all kinds of model have, for one that learns from `rows` of the pool."""
    return {
        "model": spec.title.lower(),
        "iteration": spec.iteration,
        "encoder": _given_teacher(spec, plan.recipe.method) or encoder,
        "silver_rows": rows,
        "ratio": plan.ratio_at(spec.iteration) if spec.silver else None,
        "tagging_seconds": tagging_seconds if spec.silver else 0,
        "training_seconds": training_seconds,
    }


def _tokens_per_unit(planned: Iteration, units: Sequence[Record]) -> float:
    """Return the units' mean number of the encoder's tokens, or for n-grams of words."""
    if planned.recipe.uses_ngrams:
        return sum(len(unit.text.split()) for unit in units) / max(1, len(units))
    with _with_loadable_encoder(planned) as loadable:
        return _mean_text_tokens(_build_task_for(loadable), units)


def _with_any_label(units: Sequence[Record], planned: Iteration) -> list[Record]:
    """Return rows that a training can be timed on when there is no gold."""
    label = next(iter(planned.settings["labels"]), "span")
    return [
        replace(unit, label=label, spans=[Span(0, 1, label)], columns={SCORE: 0.0})
        for unit in units or [Record("", label)]
    ]


def _given_teacher(spec: TrainSpec, method: Method) -> str | None:
    """Return what to call the model, if it is a first teacher that the run does not train."""
    if spec.role != "teacher":
        return None
    if keys := method.teacher_keys:
        return (keys.llm and keys.llm.model) or keys.nli or ("terms" if keys.terms else "class names")
    return method.teacher_name


def _scored_tokens(task: Task, gold: Gold, evaluations: int) -> int:
    """Count dev's tokens for each evaluation in training, and dev's and test's once for the saved model."""
    dev_tokens, test_tokens = (
        len(encode_records(task, split.records).examples["input_ids"].values) if split else 0
        for split in (gold.dev, gold.test)
    )
    return dev_tokens * (evaluations + 1 if gold.dev_picks else 1) + test_tokens


@contextmanager
def _with_loadable_encoder(planned: Iteration) -> Iterator[Iteration]:
    """Yield the iteration with an encoder that can be loaded.

    A file of word vectors becomes a temporary GRU encoder, for which only the first few vectors are read.
    """
    model = planned.recipe.model
    if not is_word_vector_file(model.encoder):
        yield planned
        return
    with tempfile.TemporaryDirectory(prefix="propray-") as folder, quiet_transformers():
        save_gru(*read_vectors(to_path(model.encoder), _SAMPLE_UNITS, ()), model.gru_size, Path(folder))
        yield with_encoder(planned, Path(folder))


def _mean_text_tokens(task: Task, records: Sequence[Record]) -> float:
    tokens = Tokens(task.tokenizer, 0)
    count = len(tokens.encode(FlatTexts.of([record.text for record in records])).ids)
    return count / len(records) + len(tokens.prefix) + len(tokens.suffix) if records else 0


def _build_task_for(planned: Iteration) -> Task:
    return build_task(planned.recipe.task, planned.recipe.model, planned.settings)
