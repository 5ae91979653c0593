"""Turns the states of a text's tokens into the text's embedding, in the ways of sentence-transformers."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.batch import Segments

MEAN, FIRST_TOKEN, LAST_TOKEN = "mean", "cls", "lasttoken"
PRETRAINED = ("encoder.", "pooling.")
"""The prefixes of the weights in a network that come from the encoder's folder. The others are its head."""


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(1) / weights.sum(1)


# In sentence-transformers' order of joining several. Padding repeats a row's last state, so it needs no mask
# for the maximum or the last token.
MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    FIRST_TOKEN: lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.amax(1),
    MEAN: _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, mask: (states * mask).sum(1) / mask.sum(1).sqrt(),
    "weightedmean": lambda states, mask: _weighted_mean(states, mask * mask.cumsum(1)),
    LAST_TOKEN: lambda states, mask: states[:, -1],
}


class Dense(nn.Module):
    """A linear layer and an activation. Its weights have the names that sentence-transformers gives them."""

    def __init__(self, linear: nn.Linear, activation: nn.Module) -> None:
        super().__init__()
        self.linear, self.activation = linear, activation

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.activation(self.linear(embeddings))


class Normalize(nn.Module):
    def forward(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings)


class Pooling(nn.Module):
    """Pools token states by each of `modes`, joins the results, and applies `layers`. It computes in fp32."""

    def __init__(self, modes: Sequence[str] = (MEAN,), layers: Sequence[Dense | Normalize] = ()) -> None:
        super().__init__()
        self.modes, self.layers = tuple(modes), nn.Sequential(*layers)

    def is_only(self, mode: str) -> bool:
        """Return whether this pools by that one mode, with no layer after it."""
        return self.modes == (mode,) and not self.layers

    def width(self, token_width: int) -> int:
        """Return the size of an embedding, for an encoder whose states have the size `token_width`."""
        widths = [layer.linear.out_features for layer in self.layers if isinstance(layer, Dense)]
        return widths[-1] if widths else token_width * len(self.modes)

    def forward(self, states: Tensor, rows: Segments) -> Tensor:
        """Pool a flat batch: (tokens, token width) -> (rows, width)."""
        if self.is_only(FIRST_TOKEN):
            return rows.first(states).float()
        return self.of_padded(rows.pad(states), rows.mask)

    def of_padded(self, states: Tensor, mask: Tensor) -> Tensor:
        """Pool (rows, longest, token width), padded as `Segments.pad` does. `mask` is (rows, longest)."""
        states, mask = states.float(), mask[:, :, None].float()
        with torch.autocast(states.device.type, enabled=False):
            return self.layers(torch.cat([MODES[mode](states, mask) for mode in self.modes], 1))
