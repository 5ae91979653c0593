"""The flat, unpadded batch that every network takes, in training and in tagging."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from propray.arrays import Examples, Ragged, ranges, row_of_each, take_examples


class Segments(NamedTuple):
    """The division of a flat tensor into rows, none of which is empty.

    The host works all of this out, so that no operation has to wait for a value from the device.
    """

    bounds: Tensor
    """The start of each row and then the total length, in int32."""
    row: Tensor
    """The row of each value."""
    position: Tensor
    """The position of each value in its row."""
    padded_index: Tensor
    """The flat index of each place in a (rows, longest) table. Padding repeats a row's last value."""
    mask: Tensor
    """Whether each place in that table holds a value."""

    @classmethod
    def of(cls, bounds: np.ndarray) -> "Segments":
        lengths = np.diff(bounds)
        places = np.arange(lengths.max(initial=0))
        arrays = (
            bounds.astype(np.int32),
            row_of_each(bounds),
            ranges(np.zeros_like(lengths), lengths).values,
            np.minimum(bounds[:-1, None] + places, bounds[1:, None] - 1),
            places < lengths[:, None],
        )
        return cls(*map(torch.from_numpy, arrays))

    @property
    def has_equal_lengths(self) -> bool:
        """Whether padding can be skipped. A compiled layer never skips it, which saves it a second graph."""
        return not torch.compiler.is_compiling() and self.mask.numel() == len(self.row)

    def pad(self, flat: Tensor) -> Tensor:
        """Lay the values out by row: (values, ...) -> (rows, longest, ...)."""
        padded = flat if self.has_equal_lengths else flat.index_select(0, self.padded_index.flatten())
        return padded.unflatten(0, self.mask.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """Undo `pad`."""
        flat = padded.flatten(0, 1)
        if self.has_equal_lengths:
            return flat
        return flat.index_select(0, self.row * padded.shape[1] + self.position)

    def first(self, flat: Tensor) -> Tensor:
        return flat.index_select(0, self.bounds[:-1])


@dataclass(frozen=True)
class Batch:
    """Some examples as flat tensors."""

    tensors: dict[str, Tensor]
    """The values of each array that has any. `positions` holds indices into the batch's own tokens."""
    bounds: dict[str, np.ndarray]
    """Where each example's values lie in each tensor. These stay on the host."""
    tokens: Segments
    positions: Segments | None
    """The rows of `positions`, which are a tagger's words or the tokens of a span."""

    @property
    def size(self) -> int:
        return len(self.bounds["input_ids"]) - 1

    def table(self, name: str) -> Tensor | None:
        """Return an array that has the same size in every example as (examples, size), if it is there."""
        return self.tensors[name].view(self.size, -1) if name in self.tensors else None

    def with_tensor(self, name: str, tensor: Tensor) -> "Batch":
        return replace(self, tensors={**self.tensors, name: tensor})

    def halves(self) -> list["Batch"]:
        """Split a batch on the host into its first and its last examples."""
        examples = {name: Ragged(tensor.numpy(), self.bounds[name]) for name, tensor in self.tensors.items()}
        if positions := examples.get("positions"):
            starts = np.repeat(self.bounds["input_ids"][:-1], positions.lengths)
            examples["positions"] = Ragged(positions.values - starts, positions.bounds)
        return [pack(examples, rows) for rows in np.array_split(np.arange(self.size), 2)]

    def pinned_for(self, device: torch.device) -> "Batch":
        """Return the batch in pinned memory if `device` is a GPU, which copies from there as it computes."""
        return self._map(Tensor.pin_memory) if device.type == "cuda" else self

    def to(self, device: torch.device) -> "Batch":
        return self if device.type == "cpu" else self._map(lambda tensor: _to_device(tensor, device))

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(
            {name: function(tensor) for name, tensor in self.tensors.items()},
            self.bounds,
            Segments(*map(function, self.tokens)),
            self.positions and Segments(*map(function, self.positions)),
        )


def pack(examples: Examples, rows: np.ndarray | None = None) -> Batch:
    """Make one batch of the examples with these indices, or of all."""
    examples = examples if rows is None else take_examples(examples, rows)
    arrays: dict[str, np.ndarray] = {
        name: values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        for name, (values, _) in examples.items()
        if len(values)
    }
    token_bounds, positions = examples["input_ids"].bounds, examples.get("positions")
    if positions:
        arrays["positions"] += np.repeat(token_bounds[:-1], positions.lengths)
    return Batch(
        {name: torch.from_numpy(array) for name, array in arrays.items()},
        {name: examples[name].bounds for name in arrays},
        Segments.of(token_bounds),
        positions and Segments.of(positions.bounds),
    )


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy values to the device without waiting for the work that is queued there."""
    tensor = torch.as_tensor(array)
    return _to_device(tensor.pin_memory() if device.type == "cuda" else tensor, device)


def _to_device(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.to(device, non_blocking=device.type == "cuda")
