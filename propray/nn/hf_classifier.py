"""Wraps a transformers classifier as the encoder and projection of one of propray's networks."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from propray.nn import fused
from propray.nn.classifier import Classifier
from propray.nn.pooled import PooledNetwork
from propray.nn.pooling import FIRST_TOKEN, Pooling
from propray.nn.regressor import Regressor

_MASKED_SCORE = -1e4


class LabelPooling(nn.Module):
    """Pools a classifier's scores into propray's tags or labels: output `i` counts towards `tags[i]`."""

    def __init__(self, tags: Sequence[int], count: int) -> None:
        super().__init__()
        belongs = torch.tensor(tags)[None, :] == torch.arange(count)[:, None]
        self.mask = nn.Buffer(torch.where(belongs, 0.0, _MASKED_SCORE), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        return (scores[..., None, :] + self.mask).logsumexp(-1)


class Fp32Linear(nn.Module):
    """A linear layer that stays in fp32 when the model around it is cast or quantised."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs.float(), self.weight, self.bias)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        return super()._apply(lambda tensor: tensor.to(fn(tensor).device), recurse)


def keep_scores_in_fp32(classifier: Any) -> Any:
    """Return the classifier, whose last layer now computes in fp32. In 16 bits, many texts' scores tie."""
    layers = [
        (name, layer)
        for name, layer in classifier.named_modules()
        if isinstance(layer, nn.Linear) and layer.out_features == classifier.config.num_labels
    ]
    for name, layer in layers[-1:]:
        classifier.set_submodule(name, Fp32Linear(layer))
    return classifier


class ClassifierAsEncoder(nn.Module):
    """A wrapper that returns any classifier's logits in place of an encoder's hidden states."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier, config = keep_scores_in_fp32(classifier), classifier.config
        if getattr(config, "pad_token_id", None) is None:
            # A causal classifier finds a row's last token by its padding, and without any refuses batches.
            config.pad_token_id = config.vocab_size - 1
        self.config = SimpleNamespace(
            model_type="",
            hidden_size=config.num_labels,
            vocab_size=config.vocab_size,
            pad_token_id=config.pad_token_id,
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        scores = self.classifier(input_ids=input_ids, attention_mask=attention_mask).logits
        return SimpleNamespace(last_hidden_state=scores if scores.ndim == 3 else scores[:, None])


def wrap_classifier(task: Any, classifier: Any, tags: Sequence[int]) -> nn.Module:
    """Build the task's network around the classifier. An output whose tag is -1 is dropped."""
    is_stock_class = type(classifier).__module__.startswith("transformers.")
    # A tagger of BERT's family is split at its last layer, so that its encoder can be fused.
    split = (
        is_stock_class
        and type(classifier).__name__.endswith("TokenClassification")
        and fused.fusable(classifier)
    )
    network = task.network(classifier.base_model if split else ClassifierAsEncoder(classifier), 0.0)
    if isinstance(network, Regressor):
        return PooledNetwork(network.encoder, Pooling([FIRST_TOKEN]))
    pooling = LabelPooling(tags, network.projection.out_features)
    network.projection = nn.Sequential(classifier.classifier, pooling) if split else pooling
    if isinstance(network, Classifier):
        network.dense, network.activation = nn.Identity(), nn.Identity()  # type: ignore[assignment]
    return network
