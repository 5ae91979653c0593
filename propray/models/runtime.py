"""The device, precision and batch size that a model runs with."""

from dataclasses import dataclass
from typing import Self

import torch

from propray.models.base import LlmAccess
from propray.nn.precision import best_precision, check_precision, default_device


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    token_budget: int | None
    expected_rows: int
    trusted: bool
    """Whether a model's own code may run."""
    llm: LlmAccess | None = None

    @classmethod
    def of(
        cls,
        precision: str,
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
        llm: LlmAccess | None = None,
    ) -> Self:
        """Build a runtime, resolving the default device and the `auto` precision."""
        check_precision(precision)
        resolved_device = torch.device(device) if device else default_device()
        resolved_precision = best_precision(resolved_device) if precision == "auto" else precision
        return cls(resolved_device, resolved_precision, token_budget, expected_rows, trusted, llm)
