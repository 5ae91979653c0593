"""Runs a network over examples in batches that are sorted by length and held under a token budget."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from propray.arrays import Examples
from propray.errors import ProprayError
from propray.nn.batch import Batch, pack

T = TypeVar("T")


class Batches(NamedTuple):
    """Packed examples on the host."""

    packed: list[Batch]
    order: np.ndarray
    """The index of each example, from the first batch's first to the last batch's last."""


class Outputs(NamedTuple):
    """A network's outputs for some `Batches`, laid end to end on its device."""

    values: Tensor
    order: np.ndarray


def default_budget(device: torch.device) -> int:
    """Return the default number of tokens per batch.

    A CPU is fastest while a batch's activations fit its cache. A GPU needs batches that take it longer to
    compute than they take the host to launch.
    """
    return 32768 if device.type == "cuda" else 1024


def sorted_batches(examples: Examples, budget: int) -> list[np.ndarray]:
    """Group the examples' indices into batches, longest first.

    A batch holds a single example, or else at most `budget` tokens even if all are padded to the longest.
    """
    lengths = examples["input_ids"].lengths
    order = np.argsort(-lengths, kind="stable")
    batches = []
    done = 0
    while done < len(order):
        size = max(1, budget // int(lengths[order[done]]))
        batches.append(order[done : done + size])
        done += size
    return batches


def pack_batches(examples: Examples, batches: Sequence[np.ndarray], device: torch.device) -> Batches:
    packed = [pack(examples, rows).pinned_for(device) for rows in batches]
    return Batches(packed, np.concatenate([np.empty(0, np.int64), *batches]))


@torch.inference_mode()
def run_batches(
    network: Callable[[Batch], Tensor],
    batches: Batches,
    device: torch.device,
    heartbeat: Callable[[], None] = lambda: None,
) -> Outputs:
    """Queue the network's work on all batches, without waiting for any of it.

    A batch that runs out of memory is halved, and so are the later ones that are about as large.
    """
    outputs, waiting, limit = [], batches.packed[::-1], math.inf
    while waiting:
        batch = waiting.pop()
        tokens = batch.tokens.mask.numel()
        if tokens <= limit or batch.size == 1:
            with suppress(torch.OutOfMemoryError):
                outputs.append(network(batch.to(device)).float())
                heartbeat()
                continue
            if batch.size == 1:
                raise ProprayError(
                    f"{device} runs out of memory on a single text. "
                    "Free it of other work, or use a smaller model."
                )
            limit = tokens * 0.75
        waiting += [half.pinned_for(device) for half in reversed(batch.halves())]
    values = on_device_or_host(lambda *parts: torch.cat(parts or [torch.empty(0, device=device)]), *outputs)
    return Outputs(values, batches.order)


def run_examples(network: Callable[[Batch], Tensor], examples: Examples, device: torch.device) -> Outputs:
    """Run the network over all the examples, in batches of the device's usual size."""
    batches = pack_batches(examples, sorted_batches(examples, default_budget(device)), device)
    return run_batches(network, batches, device)


def on_device_or_host(function: Callable[..., T], *tensors: Tensor) -> T:
    """Call `function` with the tensors, or with copies on the host if their device runs out of memory.

    This is for decoding, whose memory grows with all the rows at hand and so not with the size of a batch.
    """
    with suppress(torch.OutOfMemoryError):
        return function(*tensors)
    return function(*(tensor.cpu() for tensor in tensors))


def finite_on_host(values: Tensor) -> np.ndarray:
    """Wait for the values, and refuse them unless they are all finite."""
    array = values.cpu().numpy()
    if not np.isfinite(array).all():
        raise ProprayError(
            "The model gave NaN or infinite scores, which were not stored. "
            "Try the precision fp32; if that fails too, train again with a lower train.lr."
        )
    return array


def by_example(outputs: Outputs) -> np.ndarray:
    """Return outputs that have one row for each example, on the host and in the examples' own order."""
    return finite_on_host(outputs.values)[np.argsort(outputs.order)]
