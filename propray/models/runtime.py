"""The device, precision and batch size that a model runs with."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from propray.errors import ConfigError, suggest
from propray.models.base import LlmAccess
from propray.recipe.values import Precision

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Runtime:
    """The settings as they were given. Only a model that asks for its device or precision imports torch."""

    requested_precision: str
    requested_device: str | None = None
    token_budget: int | None = None
    expected_rows: int = 0
    trusted: bool = False
    """Whether a model's own code may run."""
    llm: LlmAccess | None = None

    def __post_init__(self) -> None:
        if (precision := self.requested_precision) not in get_args(Precision):
            raise ConfigError(f"Unknown precision {precision}. {suggest(precision, get_args(Precision))}")

    @cached_property
    def device(self) -> "torch.device":
        import torch

        from propray.nn.precision import default_device

        return torch.device(self.requested_device) if self.requested_device else default_device()

    @cached_property
    def precision(self) -> str:
        """The precision, with `auto` resolved for the device."""
        from propray.nn.precision import best_precision

        return best_precision(self.device) if self.requested_precision == "auto" else self.requested_precision
