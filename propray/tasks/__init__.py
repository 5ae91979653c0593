"""A task turns records into tensors, and a network's outputs back into records."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from propray.tasks.registry import TASKS, build_task

__all__ = ["TASKS", "build_task"]


def __getattr__(name: str) -> Any:
    # The tasks import torch, which models without a network must not wait for.
    if name not in __all__:
        raise AttributeError(f"module 'propray.tasks' has no attribute {name!r}")
    return getattr(importlib.import_module("propray.tasks.registry"), name)
