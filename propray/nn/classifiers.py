"""A transformers token classifier as the encoder and projection of a tagger."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from propray.nn import fused

_NEVER = -1e4


class Fold(nn.Module):
    """Pools a classifier's scores into propray's tags: its output `i` counts towards the tag `tags[i]`."""

    def __init__(self, tags: Sequence[int], count: int) -> None:
        super().__init__()
        belongs = torch.tensor(tags)[None, :] == torch.arange(count)[:, None]
        self.mask = nn.Buffer(torch.where(belongs, 0.0, _NEVER), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        return (scores[..., None, :] + self.mask).logsumexp(-1)


class Whole(nn.Module):
    """Any classifier, with its scores in place of hidden states."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier
        config = classifier.config
        self.config = SimpleNamespace(
            model_type="", hidden_size=config.num_labels, vocab_size=config.vocab_size
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        scores = self.classifier(input_ids=input_ids, attention_mask=attention_mask).logits
        return SimpleNamespace(last_hidden_state=scores)


def take_apart(classifier: Any, fold: Fold) -> tuple[Any, nn.Module]:
    """BERT's family is split at its last layer, so that its encoder can be fused."""
    if type(classifier).__module__.startswith("transformers.") and fused.fusable(classifier):
        return classifier.base_model, nn.Sequential(classifier.classifier, fold)
    return Whole(classifier), fold
