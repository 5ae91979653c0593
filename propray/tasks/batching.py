"""Runs a network over examples in batches that are sorted by length and held under a token budget."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from propray.errors import ProprayError
from propray.tasks.base import Example, Task


def default_budget(device: torch.device) -> int:
    """Return the default number of tokens per batch.

    A CPU is fastest while a batch's activations fit its cache. A GPU needs larger batches, but not so large
    that they add padding.
    """
    return 8192 if device.type == "cuda" else 384


def sorted_batches(examples: Sequence[Example], budget: int) -> list[list[int]]:
    """Group the examples' indices into batches, longest first.

    A batch holds at most `budget` tokens, padding included, or else a single example.
    """
    lengths = [len(example["input_ids"]) for example in examples]
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batches = []
    done = 0
    while done < len(order):
        size = max(1, budget // lengths[order[done]])
        batches.append(order[done : done + size])
        done += size
    return batches


def collate_batches(
    task: Task, examples: Sequence[Example], batches: list[list[int]], device: torch.device
) -> list[dict[str, Tensor]]:
    """Collate each batch into tensors on the host.

    For a GPU they are in pinned memory, from which it can copy while it computes.
    """
    tensors = [task.collate([examples[index] for index in batch]) for batch in batches]
    if device.type != "cuda":
        return tensors
    return [{name: tensor.pin_memory() for name, tensor in batch.items()} for batch in tensors]


@torch.inference_mode()
def run_batches(
    network: nn.Module,
    batches: list[list[int]],
    tensors: list[dict[str, Tensor]],
    device: torch.device,
    heartbeat: Callable[[], None] = lambda: None,
) -> dict[int, np.ndarray]:
    """Return the network's output row for each example in `batches`, keyed by the example's index."""
    on_gpu = device.type == "cuda"
    results = []
    for inputs in tensors:
        result = network(**{name: tensor.to(device, non_blocking=on_gpu) for name, tensor in inputs.items()})
        results.append(result.float().to("cpu", non_blocking=on_gpu))
        heartbeat()
    if on_gpu:
        # The only wait for the device, after every batch has been queued.
        torch.cuda.current_stream(device).synchronize()
    outputs: dict[int, np.ndarray] = {}
    for batch, result in zip(batches, results, strict=True):
        rows = result.numpy()
        if not np.isfinite(rows).all():
            raise ProprayError(
                "The model gave NaN or infinite scores, which were not stored. "
                "Try the precision fp32; if that fails too, train again with a lower train.lr."
            )
        outputs.update(zip(batch, rows, strict=True))
    return outputs
