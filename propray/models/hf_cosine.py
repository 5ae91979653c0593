"""Expresses the cosine head in the layers of a stock transformers classifier, so that it needs no code.

The classifier gets one more Transformer layer. Its attention is uniform, which is mean pooling, and so much
larger than the residual that its layer norm returns the direction of the mean embedding. For the first token,
the residual itself is the embedding. The stock head then works in the linear range of its activation.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn.cosine import SCALE

_ATTENTION_GAIN = 1e5
_TANH_GAIN = 1e-3


@torch.no_grad()
def write_pooling_layer(model: Any, center: Tensor, takes_mean: bool) -> None:
    """Make the encoder's last layer return the layer norm of its input, or of its mean, less `center`."""
    if model.config.model_type == "distilbert":
        layer = model.base_model.transformer.layer[-1]
        value, output = layer.attention.v_lin, layer.attention.out_lin
    else:
        layer = model.base_model.encoder.layer[-1]
        value, output = layer.attention.self.value, layer.attention.output.dense
    for parameter in layer.parameters():
        parameter.zero_()
    for module in layer.modules():
        if isinstance(module, nn.LayerNorm):
            module.weight.fill_(1)
    if not takes_mean:
        output.bias.copy_(-center)
        return
    identity = torch.eye(len(center))
    value.load_state_dict({"weight": identity, "bias": -center})
    output.weight.copy_(_ATTENTION_GAIN * identity)


def as_two_layer_head(head: Mapping[str, Tensor], uses_relu: bool) -> dict[str, Tensor]:
    """Return the weights of a `dense` and a `projection` layer that give the head's outputs.

    It is the cosine head or a regressor's, which are both linear in the direction of the embedding.
    """
    width = len(head["center"])
    if "class_vectors" in head:
        weight, bias = SCALE * functional.normalize(head["class_vectors"]), head["bias"]
    else:
        weight = head["target_deviation"] * head["projection.weight"]
        bias = head["target_mean"] + head["target_deviation"] * head["projection.bias"]
    # No value that comes out of a layer norm is below minus the square root of the width.
    gain, shift = (1.0, width**0.5) if uses_relu else (_TANH_GAIN, 0.0)
    projection = weight / (gain * width**0.5)
    return {
        "dense.weight": gain * torch.eye(width),
        "dense.bias": torch.full((width,), shift),
        "projection.weight": projection,
        "projection.bias": bias - shift * projection.sum(1),
    }
