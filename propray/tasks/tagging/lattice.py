"""Decodes a network's scores into tags on the network's device. Only the results come to the host."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from propray.arrays import ranges
from propray.nn import crf
from propray.nn.batch import Segments, upload
from propray.nn.tagger import one_layer_after_another
from propray.recipe.values import Decoder
from propray.tasks.batching import finite_on_host
from propray.tasks.tagging.targets import WordLabels
from propray.tasks.tagging.windows import Words

MAX_LABELS_PER_WORD = 8
"""Soft silver keeps this many of each word's likeliest labels, so its size does not grow with the labels."""
_MAX_VALUES_ON_GPU = 2**25
_MAX_VALUES_ON_CPU = 2**20
_MAX_PADDING_FACTOR = 3
_NARROW = 16


class Lattice:
    """The tag scores for every word of some records. Each unit is decoded whole, across its windows.

    Where each label has its own tag sequence, the words come once for each of these layers.
    """

    def __init__(
        self, words: Words, emissions: Tensor, transitions: crf.Transitions | None, layers: int
    ) -> None:
        """Take `emissions` as (words, layers * tags). Without transitions, each word is scored by itself."""
        self.words, self._layers = words, layers
        # Apple's GPUs lack the fp64 in which marginals are computed.
        emissions = emissions.cpu() if emissions.is_mps else emissions
        self._emissions = one_layer_after_another(emissions, layers)
        starts = words.unit_bounds[:-1] + len(emissions) * np.arange(layers)[:, None]
        self._unit_bounds = np.append(starts, len(self._emissions))
        self._transitions = transitions and crf.Transitions(
            *(scores.detach().to(emissions.device) for scores in transitions)
        )
        self._decoded: dict[tuple[Decoder, float], tuple[np.ndarray, np.ndarray]] = {}

    @property
    def rows(self) -> pa.Table:
        return self.words.rows

    @property
    def bounds(self) -> np.ndarray:
        return self.words.record_bounds

    @property
    def probabilities(self) -> Tensor:
        """The tag probabilities, as (words, layers * tags)."""
        return self._by_word(self._log_tags.exp()).flatten(1)

    def tags(self, decoder: Decoder, bias: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's tag and the probability of that tag's class, one layer after another."""
        if (decoder, bias) not in self._decoded:
            tags, probs = self.tags_on_device(decoder, bias)
            self._decoded[decoder, bias] = tags.cpu().numpy(), finite_on_host(probs)
        return self._decoded[decoder, bias]

    def tags_on_device(self, decoder: Decoder, bias: float) -> tuple[Tensor, Tensor]:
        decoders = {"viterbi": self._best_path, "marginals": self._best_classes, "argmax": self._best_tags}
        tags = decoders[decoder](bias)
        return tags.int(), self._classes.gather(1, (tags[:, None] + 1) // 2)[:, 0]

    @cached_property
    def word_labels(self) -> WordLabels:
        """The words' soft labels, with no bias. Labels that are left out give their mass to the others."""
        marginals = self._by_word(self._classes)
        probs, labels = marginals[:, :, 1:].flatten(1), None
        if probs.shape[1] > MAX_LABELS_PER_WORD:
            total, (probs, indices) = probs.sum(1, keepdim=True), probs.topk(MAX_LABELS_PER_WORD)
            probs = (probs * (total / probs.sum(1, keepdim=True).clamp(min=1e-30))).clamp(max=1)
            labels = indices.int().cpu().numpy()
        score, confidence = 1 - marginals[:, :, 0].prod(1), marginals.amax(2).amin(1)
        return WordLabels(finite_on_host(score), finite_on_host(probs), labels, finite_on_host(confidence))

    @cached_property
    def _log_tags(self) -> Tensor:
        if not (transitions := self._transitions):
            if self._emissions.shape[1] > _NARROW:
                return self._emissions.log_softmax(1)
            # torch is several times faster over the long side of a narrow table.
            return self._emissions.T.contiguous().log_softmax(0).T
        return self._apply_per_unit(
            lambda emissions, lengths: crf.log_marginals(emissions, lengths, transitions),
            self._emissions,
            torch.empty_like(self._emissions),
        )

    @cached_property
    def _classes(self) -> Tensor:
        """The probability of O and of each label, whether as B or as I."""
        tags = self._log_tags.exp()
        return torch.cat([tags[:, :1], tags[:, 1::2] + tags[:, 2::2]], 1).clamp_(max=1)

    def _by_word(self, rows: Tensor) -> Tensor:
        """Reshape (layers * words, columns) to (words, layers, columns)."""
        return rows.unflatten(0, (self._layers, len(self.words.ranges))).transpose(0, 1)

    def _best_path(self, bias: float) -> Tensor:
        emissions, transitions = self._emissions, self._transitions
        return self._apply_per_unit(
            lambda padded, lengths: crf.viterbi(padded, lengths, transitions),
            _biased(emissions, bias),
            emissions.new_empty(len(emissions), dtype=torch.int64),
        )

    def _best_classes(self, bias: float) -> Tensor:
        """Tag each word by its likeliest class. A span starts where the class changes or B outweighs I."""
        classes = _biased(self._classes.log(), bias).argmax(1)
        inside = 2 * classes[:, None]
        begins = self._log_tags.gather(1, (inside - 1).clamp(min=0)) > self._log_tags.gather(1, inside)
        return self._to_legal_tags(classes, begins[:, 0])

    def _best_tags(self, bias: float) -> Tensor:
        """Give each word its likeliest tag. An I that continues nothing starts a span."""
        tags = _biased(self._log_tags, bias).argmax(1)
        return self._to_legal_tags((tags + 1) // 2, tags % 2 == 1)

    def _to_legal_tags(self, classes: Tensor, begins: Tensor) -> Tensor:
        """Turn classes into tags, with B at `begins`, at each change of class and at each unit's start."""
        begins = begins | (classes != classes.roll(1))
        begins = begins.index_fill(0, upload(self._unit_bounds[:-1], classes.device), True)
        return (2 * classes - begins.long()).clamp(min=0)

    def _apply_per_unit(
        self, function: Callable[[Tensor, Tensor], Tensor], rows: Tensor, out: Tensor
    ) -> Tensor:
        """Fill `out` by applying `function` to padded batches of units of similar length."""
        bounds, device = self._unit_bounds, rows.device
        lengths = np.diff(bounds)
        order = np.argsort(-lengths, kind="stable")
        tags, max_values = rows.shape[1], _MAX_VALUES_ON_GPU if rows.is_cuda else _MAX_VALUES_ON_CPU
        done = 0
        while done < len(order):
            longest = int(lengths[order[done]])
            size = max_values // (tags * max(longest, tags if self._transitions else 1))
            units = order[done : done + max(1, size)]
            if not rows.is_cuda:
                # A CPU pays for padding, and a GPU for each further batch.
                units = units[lengths[units] * _MAX_PADDING_FACTOR >= longest]
            words = ranges(bounds[units], bounds[units + 1])
            segments = Segments(*(upload(part, device) for part in Segments.of(words.bounds)))
            index = upload(words.values, device)
            result = function(segments.pad(rows.index_select(0, index)), segments.bounds.diff())
            out.index_copy_(0, index, segments.unpad(result))
            done += len(units)
        return out


def _biased(scores: Tensor, bias: float) -> Tensor:
    """Add the bias to every column but the first, which is O."""
    return scores + bias * (torch.arange(scores.shape[1], device=scores.device) > 0) if bias else scores
