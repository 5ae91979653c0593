"""Fits what a trained text classifier needs for its `confidence`: the familiarity and a temperature."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from propray.arrays import Examples, Ragged, concatenate_examples, take_examples
from propray.nn.batch import Batch
from propray.nn.familiarity import Familiarity
from propray.tasks.base import IndexedExamples
from propray.tasks.batching import by_example, default_budget, pack_batches, run_batches, sorted_batches
from propray.tasks.classification.base import ItemScores
from propray.tasks.classification.decisions import chosen_labels, confidences
from propray.tasks.tokenizing import Tokens

_SAMPLE = 1600
_FRAGMENTS = 400
_FRAGMENT_TOKENS = 12
_MIN_UNSEEN = 50
_MARGIN = 0.15
_WIDE_MARGIN = 0.5
_LITTLE_SILVER = 300
_TEMPERATURES = np.geomspace(0.3, 10, 60)
_PRIOR_DEVIATION = 0.4
_SURER_THAN_AGREEMENT = 0.03


def fit_familiarity(
    network: Any,
    gold: Examples | None,
    silver: IndexedExamples,
    dev: Examples,
    tokens: Tokens,
    device: torch.device,
) -> Familiarity:
    """Fit the familiarity to the `gold` and to some silver.

    Its scale needs on-task texts that the network has not learned by heart. Those of dev are best, and then
    those of the silver. Without either, scraps of the gold stand in for them.
    """
    has_dev, has_silver = dev["input_ids"].row_count >= _MIN_UNSEEN, len(silver) >= 2 * _MIN_UNSEEN
    others = sample(silver, _SAMPLE) if has_silver or not gold else _fragments(gold, tokens)
    rows = np.arange(others["input_ids"].row_count)
    is_held_out = (rows % 3 == 2) & (not has_dev) & (len(rows) > 2)
    seen = [_inputs(part) for part in (gold, take_examples(others, rows[~is_held_out])) if part]
    unseen = dev if has_dev else take_examples(others, rows[is_held_out] if is_held_out.any() else rows)
    pooled, logits = _outputs(network, concatenate_examples(seen), device)
    familiarity = Familiarity(pooled.shape[1], logits.shape[1], network.loss.independent)
    # A student reads little silver several times, and so knows those texts better than new ones.
    margin = (
        _MARGIN if has_dev else np.interp(len(silver), (_LITTLE_SILVER, _SAMPLE), (_WIDE_MARGIN, _MARGIN))
    )
    familiarity.fit((pooled, logits), _outputs(network, _inputs(unseen), device), float(margin))
    return familiarity.to(device)


def usual_temperature(settings: Mapping[str, Any], silver_examples: int) -> float:
    """Return the temperature that suits most models of this kind, going by four sets with little gold.

    A fine-tuned model is too sure among a few labels, and too unsure among many. Silver is sharpened, so
    a student grows surer with the amount that it reads.
    """
    log_labels = math.log(len(settings["labels"]))
    if settings["independent"]:
        return max(0.5, 1.3 - 0.17 * log_labels)
    return max(0.7, 1.9 - 0.26 * log_labels) * (1.1 + 0.2 * min(1, silver_examples / 10_000))


def temperature_on_silver(
    network: Any, silver: Examples, settings: Mapping[str, Any], device: torch.device
) -> float:
    """Raise the settings' temperature until the network is hardly surer than it agrees with its teacher.

    On a hard task, or after a weak teacher, the two often differ, and the student is then often wrong.
    """
    logits = _outputs(network, _inputs(silver), device)[1]
    table = (logits.sigmoid() if settings["independent"] else logits.softmax(1)).numpy()
    is_chosen = chosen_labels(table, settings)
    taught = chosen_labels(silver["targets"].values.reshape(table.shape), settings)
    limit = (is_chosen == taught).all(1).mean() + _SURER_THAN_AGREEMENT
    usual = settings["confidence"]["temperature"]
    for temperature in (usual, *_TEMPERATURES[usual < _TEMPERATURES]):
        if confidences(table, is_chosen, None, _at(temperature, settings)).mean() <= limit:
            break
    return float(temperature)


def best_temperature(scores: ItemScores, truth: np.ndarray, settings: Mapping[str, Any]) -> float:
    """Return the temperature whose confidences best predict which rows of dev are right.

    The `truth` is (texts, labels). With few rows it stays near the settings' own.
    """
    table, familiarity = scores.probabilities.numpy(), scores.familiarity
    is_chosen = chosen_labels(table, settings)
    is_right, usual = (is_chosen == truth).all(1), settings["confidence"]["temperature"]

    def loss(temperature: float) -> float:
        predicted = confidences(table, is_chosen, familiarity, _at(temperature, settings))
        surprise = -np.log(np.where(is_right, predicted, 1 - predicted).clip(0.01)).sum()
        return surprise + (math.log(temperature / usual) / _PRIOR_DEVIATION) ** 2 / 2

    return float(min(_TEMPERATURES, key=loss))


def sample(examples: IndexedExamples, count: int = _SAMPLE) -> Examples:
    return examples.take(
        np.random.default_rng(0).choice(len(examples), min(len(examples), count), False).tolist()
    )


def _at(temperature: float, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {**settings, "confidence": {**settings["confidence"], "temperature": temperature}}


def _inputs(examples: Examples) -> Examples:
    return {name: values for name, values in examples.items() if name != "targets"}


def _fragments(gold: Examples, tokens: Tokens) -> Examples:
    """Return examples that each hold a few random tokens of a gold example."""
    rng = np.random.default_rng(0)
    examples = take_examples(gold, rng.integers(gold["input_ids"].row_count, size=_FRAGMENTS))
    ids, pieces = examples["input_ids"], []
    for window in np.split(ids.values, ids.bounds[1:-1]):
        inner = window[len(tokens.prefix) : len(window) - len(tokens.suffix)]
        kept = rng.permutation(inner)[: np.clip(len(inner) // 3, 2, _FRAGMENT_TOKENS)]
        pieces.append(np.array([*tokens.prefix, *kept, *tokens.suffix], ids.values.dtype))
    return {
        **examples,
        "input_ids": Ragged.from_lengths(np.concatenate(pieces), np.array([*map(len, pieces)])),
    }


def _outputs(network: Any, examples: Examples, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the examples' embeddings and logits, on the host."""

    def embed_and_score(batch: Batch) -> Tensor:
        pooled = network.pool(batch)
        return torch.cat([pooled, network.logits(pooled, batch.table("features"))], 1)

    batches = pack_batches(examples, sorted_batches(examples, default_budget(device)), device)
    table = torch.from_numpy(by_example(run_batches(embed_and_score, batches, device)))
    labels = len(network.loss.weights)
    return table[:, :-labels], table[:, -labels:]
