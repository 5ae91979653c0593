"""The device, precision and batch size that a model runs with."""

from dataclasses import dataclass
from typing import Self

import torch

from propray.nn.precision import best_precision, check_precision, default_device


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    token_budget: int | None
    expected_rows: int
    trusted: bool
    """Whether a model's own code may run."""

    @classmethod
    def of(
        cls,
        precision: str,
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
    ) -> Self:
        """With the default device and the `auto` precision resolved."""
        check_precision(precision)
        own = torch.device(device) if device else default_device()
        resolved = best_precision(own) if precision == "auto" else precision
        return cls(own, resolved, token_budget, expected_rows, trusted)
