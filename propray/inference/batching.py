"""Runs a network over examples in batches that are sorted by length and held under a token budget."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from propray.errors import ProprayError
from propray.tasks.contract import Example, Task


def default_budget(device: torch.device) -> int:
    """A CPU is fastest while a batch's activations fit its cache; a GPU needs far more to be busy."""
    return 32_768 if device.type == "cuda" else 768


def sorted_batches(examples: Sequence[Example], budget: int) -> list[list[int]]:
    """Indices, longest first. Padded, a batch holds at most `budget` tokens, or a single example."""
    lengths = [len(example["input_ids"]) for example in examples]
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batches = []
    done = 0
    while done < len(order):
        size = max(1, budget // lengths[order[done]])
        batches.append(order[done : done + size])
        done += size
    return batches


@torch.inference_mode()
def run_batches(
    network: nn.Module,
    task: Task,
    examples: Sequence[Example],
    batches: list[list[int]],
    device: torch.device,
) -> dict[int, np.ndarray]:
    """The network's output row for each example in `batches`, by the example's index."""
    # Reading a result waits for the device, so every batch is queued before the first is read.
    results = []
    for batch in batches:
        tensors = task.collate([examples[index] for index in batch])
        results.append(network(**{name: tensor.to(device) for name, tensor in tensors.items()}))
    outputs: dict[int, np.ndarray] = {}
    for batch, result in zip(batches, results, strict=True):
        rows = result.float().cpu().numpy()
        if not np.isfinite(rows).all():
            raise ProprayError(
                "The model gave NaN or infinite scores, which were not stored. "
                "Try the precision fp32; if that fails too, train again with a lower train.lr."
            )
        outputs.update(zip(batch, rows, strict=True))
    return outputs
