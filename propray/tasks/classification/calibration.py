"""Fits what a trained text classifier needs for its `confidence`: the familiarity and a temperature."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from propray.arrays import Examples, Ragged, concatenate_examples, take_examples
from propray.metrics.labels import everything_else
from propray.nn.batch import Batch
from propray.nn.familiarity import Familiarity
from propray.tasks.base import IndexedExamples, sample
from propray.tasks.batching import by_example, run_examples
from propray.tasks.classification.base import EncodedItems
from propray.tasks.classification.decisions import chosen_labels, confidences
from propray.tasks.classification.long_texts import join_windows
from propray.tasks.tokenizing import Tokens

_SAMPLE = 1600
_LARGE_GOLD = 500
_EXAMPLES_PER_CLASS = 32
_MAX_EXAMPLES_SEARCHED = 50_000
_SILVER_FOR_AGREEMENT = 600
_FRAGMENTS = 400
_FRAGMENT_TOKENS = 12
_MIN_UNSEEN = 50
_MARGIN = 0.15
_WIDE_MARGIN = 0.5
_LITTLE_SILVER = 300
_TEMPERATURES = np.geomspace(0.3, 10, 60)
_PRIOR_DEVIATION = 0.4
_SURER_THAN_AGREEMENT = 0.03


def calibrate(
    network: Any,
    settings: Mapping[str, Any],
    sources: Sequence[IndexedExamples],
    dev: EncodedItems,
    truth: np.ndarray,
    tokens: Tokens,
    device: torch.device,
) -> dict[str, Any]:
    """Give the network its familiarity, and return the settings with a `confidence`.

    The `sources` are the gold and the silver, and `truth` has dev's labels as (texts, labels). The
    familiarity's scale needs on-task texts that the network has not learned by heart. Those of dev are best,
    and then those of the silver. Without either, scraps of the gold stand in for them.
    """
    gold, silver = sources
    # The sample has to show every class, and with no silver it is all that shows their spread.
    parts = [some_of_each_class(gold, len(settings["labels"]))] if len(gold) else []
    parts += [sample(gold, _SAMPLE)] if len(gold) > _LARGE_GOLD and not len(silver) else []
    has_dev, has_silver = dev.examples["input_ids"].row_count >= _MIN_UNSEEN, len(silver) >= 2 * _MIN_UNSEEN
    others = (
        sample(silver, _SAMPLE)
        if has_silver or not parts
        else _fragments(concatenate_examples(parts), tokens)
    )
    pooled, logits = _outputs(network, concatenate_examples([*parts, others]), device)
    on_dev = _outputs(network, dev.examples, device)

    other_rows = np.arange(len(logits))[-others["input_ids"].row_count :]
    held_out = other_rows[:0] if has_dev else other_rows[2::3]
    seen, unseen = np.delete(np.arange(len(logits)), held_out), held_out if len(held_out) else other_rows
    # A student reads little silver several times, and so knows those texts better than new ones.
    margin = (
        _MARGIN if has_dev else np.interp(len(silver), (_LITTLE_SILVER, _SAMPLE), (_WIDE_MARGIN, _MARGIN))
    )
    familiarity = Familiarity(network.width, logits.shape[1], settings["independent"])
    on_unseen = on_dev if has_dev else (pooled[unseen], logits[unseen])
    familiarity.fit((pooled[seen], logits[seen]), on_unseen, float(margin))

    temperature = usual_temperature(settings, len(silver))
    settings = {**settings, "confidence": {"everything_else": everything_else(settings)}}
    if len(truth):
        table = join_windows(_probabilities(on_dev[1], settings), dev.item_bounds, settings, silver=False)
        on_task = np.maximum.reduceat(familiarity(*on_dev)[:, 0].numpy(), dev.item_bounds[:-1])
        temperature = best_temperature(table, on_task, truth, settings, temperature)
    elif len(silver) >= _SILVER_FOR_AGREEMENT:
        table = _probabilities(logits[other_rows], settings)
        taught = others["targets"].values.reshape(table.shape)
        temperature = temperature_on_silver(table, taught, settings, temperature)
    network.familiarity = familiarity.to(device)
    return _at(temperature, settings)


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
    table: np.ndarray, taught: np.ndarray, settings: Mapping[str, Any], usual: float
) -> float:
    """Raise the `usual` temperature until the network is hardly surer than it agrees with its teacher.

    `table` has its probabilities, and `taught` the teacher's. On a hard task, or after a weak teacher, the
    two often differ, and the student is then often wrong.
    """
    is_chosen = chosen_labels(table, settings)
    limit = (is_chosen == chosen_labels(taught, settings)).all(1).mean() + _SURER_THAN_AGREEMENT
    for temperature in (usual, *_TEMPERATURES[usual < _TEMPERATURES]):
        if confidences(table, is_chosen, None, _at(temperature, settings)).mean() <= limit:
            break
    return float(temperature)


def best_temperature(
    table: np.ndarray, familiarity: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any], usual: float
) -> float:
    """Return the temperature whose confidences best predict which rows of dev are right.

    The probabilities and the `truth` are (texts, labels). With few rows it stays near the `usual` one.
    """
    is_chosen = chosen_labels(table, settings)
    is_right = (is_chosen == truth).all(1)

    def loss(temperature: float) -> float:
        predicted = confidences(table, is_chosen, familiarity, _at(temperature, settings))
        surprise = -np.log(np.where(is_right, predicted, 1 - predicted).clip(0.01)).sum()
        return surprise + (math.log(temperature / usual) / _PRIOR_DEVIATION) ** 2 / 2

    return float(min(_TEMPERATURES, key=loss))


def some_of_each_class(gold: IndexedExamples, labels: int) -> Examples:
    """Return a few dozen examples of each label, and as many without any label, chosen at random."""
    examples, chosen, counts = sample(gold, _MAX_EXAMPLES_SEARCHED), [], np.zeros(labels + 1)
    for index, has_label in enumerate(examples["targets"].values.reshape(-1, labels) >= 0.5):
        classes = np.append(has_label, not has_label.any())
        if (counts[classes] < _EXAMPLES_PER_CLASS).any():
            chosen.append(index)
            counts += classes
    return take_examples(examples, np.array(chosen))


def _at(temperature: float, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {**settings, "confidence": {**settings["confidence"], "temperature": temperature}}


def _probabilities(logits: Tensor, settings: Mapping[str, Any]) -> np.ndarray:
    return (logits.double().sigmoid() if settings["independent"] else logits.double().softmax(1)).numpy()


def _fragments(gold: Examples, tokens: Tokens) -> Examples:
    """Return examples that each hold a few random tokens of a gold example."""
    rng = np.random.default_rng(0)
    examples = take_examples(gold, rng.integers(gold["input_ids"].row_count, size=_FRAGMENTS))
    ids, pieces = examples["input_ids"], []
    for window in np.split(ids.values, ids.bounds[1:-1]):
        inner = window[len(tokens.prefix) : len(window) - len(tokens.suffix)]
        kept = rng.permutation(inner)[: np.clip(len(inner) // 3, 2, _FRAGMENT_TOKENS)]
        pieces.append(np.array([*tokens.prefix, *kept, *tokens.suffix], ids.values.dtype))
    return examples | {"input_ids": Ragged.from_lengths(np.concatenate(pieces), list(map(len, pieces)))}


def _outputs(network: Any, examples: Examples, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the examples' embeddings and logits, on the host."""

    def embed_and_score(batch: Batch) -> Tensor:
        pooled = network.pool(batch)
        return torch.cat([pooled, network.logits(pooled, batch.table("features"))], 1)

    table = torch.from_numpy(by_example(run_examples(embed_and_score, examples, device)))
    table = table.reshape(-1, network.width + len(network.loss.weights))
    return table[:, : network.width], table[:, network.width :]
