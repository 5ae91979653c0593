"""Swaps the layers of a network for faster ones."""

from collections.abc import Callable
from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", bound=nn.Module)


def replace_layers(module: nn.Module, kind: type[Layer], replacement: Callable[[Layer], nn.Module]) -> None:
    """Replace every layer of exactly this class, at any depth."""
    for name, child in module.named_children():
        if type(child) is kind:
            setattr(module, name, replacement(child))
        else:
            replace_layers(child, kind, replacement)
