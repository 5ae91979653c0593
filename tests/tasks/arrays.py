"""Views of a task's flat arrays that are easy to compare."""

import numpy as np
import torch

from propray.tasks.batching import Outputs
from propray.tasks.from_records import encode_records


def as_dicts(examples):
    count = examples["input_ids"].row_count
    return [{name: array.row(index) for name, array in examples.items()} for index in range(count)]


def examples_of(task, records, targets="none"):
    return as_dicts(encode_records(task, records, targets).examples)


def outputs_of(per_example):
    """A network's outputs, had it run the examples from the last to the first."""
    values = np.concatenate(per_example[::-1], dtype=np.float32)
    return Outputs(torch.from_numpy(values), np.arange(len(per_example))[::-1])
