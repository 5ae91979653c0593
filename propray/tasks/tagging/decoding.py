"""Decodes a network's scores into spans, at an operating point."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from propray.nn import crf
from propray.nn.heads import Head
from propray.recipe.values import Decoder, Punctuation
from propray.records import Span, merge_spans
from propray.tasks.tagging.targets import Labels, to_runs
from propray.tasks.tagging.windows import Layout

_PADDED_WORDS_PER_BATCH = 2**15
_QUOTES = frozenset("\"'“”‘’«»‹›„‚「」『』")
_PUNCTUATION_TESTS: dict[Punctuation, Callable[[str], bool]] = {
    "quotes": _QUOTES.__contains__,
    "all": lambda character: unicodedata.category(character).startswith("P"),
}


@dataclass(frozen=True)
class Point:
    """An operating point: the settings that turn scores into spans. See `recipe.model.OperatingPoint`."""

    decoder: Decoder = "viterbi"
    bias: float = 0.0
    gap: int = 0
    punctuation: Punctuation = "none"


class Lattice:
    """The tag scores for every word of some records. Each unit is decoded whole, across its windows.

    Where each label has its own tag sequence, the words come once for each of these layers.
    """

    def __init__(
        self, layout: Layout, emissions: np.ndarray, head: Head, labels: Labels, layers: int
    ) -> None:
        """Compute the marginals from `emissions`, which is (words, layers * tags)."""
        self.layout, self.labels, self._layers = layout, labels, layers
        words = len(emissions)
        self._emissions = torch.from_numpy(emissions).unflatten(1, (layers, -1)).transpose(0, 1).flatten(0, 1)
        starts = layout.unit_bounds[:-1] + words * np.arange(layers)[:, None]
        self._unit_bounds = np.append(starts, words * layers)
        self._transitions = crf.Transitions(*(scores.detach().cpu() for scores in head.transitions()))
        self._log_tags = self._apply_per_unit(
            head.log_marginals, self._emissions, torch.empty_like(self._emissions)
        )
        self._log_classes = crf.by_class(self._log_tags)
        self._classes = self._log_classes.exp().clamp(max=1).numpy()
        self._decoded: dict[tuple[Decoder, float], list[list[Span]]] = {}

    @property
    def marginals(self) -> np.ndarray:
        """The probability of O and of each label in the layer, with no bias: (words, layers, classes)."""
        return self._by_word(self._classes)

    @property
    def probabilities(self) -> list[np.ndarray]:
        """The tag probabilities of each record, as (words, layers, tags)."""
        tags = self._by_word(self._log_tags.exp().numpy())
        return [tags[first:last] for first, last in pairwise(self.layout.record_bounds)]

    def _by_word(self, rows: np.ndarray) -> np.ndarray:
        """Reshape (layers * words, columns) to (words, layers, columns)."""
        return rows.reshape(self._layers, len(self.layout.ranges), rows.shape[1]).swapaxes(0, 1)

    def spans(self, point: Point) -> list[list[Span]]:
        """Return each record's spans, in order.

        Touching spans of one label are joined, unless the gap is -1.
        """
        key = (point.decoder, point.bias)
        if key not in self._decoded:
            decoders = {
                "viterbi": self._best_path,
                "marginals": self._best_classes,
                "argmax": self._best_tags,
            }
            self._decoded[key] = self._to_spans(decoders[point.decoder](point.bias).numpy())
        return [
            merge_spans(_include_punctuation(spans, record.text, point.punctuation), point.gap)
            for record, spans in zip(self.layout.records, self._decoded[key], strict=True)
        ]

    def _best_path(self, bias: float) -> Tensor:
        biased = self._emissions.clone()
        biased[:, 1:] += bias
        return self._apply_per_unit(
            lambda emissions, lengths: crf.viterbi(emissions, lengths, self._transitions),
            biased,
            torch.empty(len(biased), dtype=torch.int64),
        )

    def _best_classes(self, bias: float) -> Tensor:
        """Tag each word by its likeliest class. A span starts where the class changes or B outweighs I."""
        biased = self._log_classes.clone()
        biased[:, 1:] += bias
        classes = biased.argmax(1)
        inside = 2 * classes[:, None]
        begins = self._log_tags.gather(1, (inside - 1).clamp(min=0)) > self._log_tags.gather(1, inside)
        return self._to_legal_tags(classes, begins[:, 0])

    def _best_tags(self, bias: float) -> Tensor:
        """Give each word its likeliest tag. An I that continues nothing starts a span."""
        tags = (self._log_tags + bias * (torch.arange(self._log_tags.shape[1]) > 0)).argmax(1)
        return self._to_legal_tags((tags + 1) // 2, tags % 2 == 1)

    def _to_legal_tags(self, classes: Tensor, begins: Tensor) -> Tensor:
        """Turn classes into tags, with B at `begins`, at each change of class and at each unit's start."""
        begins = begins | (classes != classes.roll(1))
        begins[self._unit_bounds[:-1]] = True
        return (2 * classes - begins.long()).clamp(min=0)

    @torch.no_grad()
    def _apply_per_unit(
        self, function: Callable[[Tensor, Tensor], Tensor], rows: Tensor, out: Tensor
    ) -> Tensor:
        """Fill `out` by applying `function` to padded batches of units of similar length."""
        bounds = torch.from_numpy(self._unit_bounds)
        lengths, order = bounds.diff().sort(descending=True, stable=True)
        done = 0
        while done < len(order):
            longest = int(lengths[done])
            batch = slice(done, done + max(1, _PADDED_WORDS_PER_BATCH // longest))
            mask = crf.word_mask(lengths[batch], longest)
            words = (bounds[order[batch], None] + torch.arange(longest)) * mask
            out[words[mask]] = function(rows[words], lengths[batch])[mask]
            done = batch.stop
        return out

    def _to_spans(self, tags: np.ndarray) -> list[list[Span]]:
        """Return each record's spans. A span's score is the mean probability of its label over its words."""
        layout = self.layout
        firsts, lasts, labels = to_runs(tags)
        totals = np.concatenate([np.zeros_like(self._classes[:1]), self._classes]).cumsum(0, dtype=np.float64)
        scores = (totals[lasts, labels + 1] - totals[firsts, labels + 1]) / (lasts - firsts)
        layers, within = np.divmod(firsts, max(1, len(layout.ranges)))
        firsts, lasts, labels = within, within + lasts - firsts, labels + layers
        record_indices = np.searchsorted(layout.record_bounds, firsts, side="right") - 1
        record_spans: list[list[Span]] = [[] for _ in layout.records]
        columns = (record_indices, layout.ranges[firsts, 0], layout.ranges[lasts - 1, 1], labels, scores)
        for record_index, start, end, label, score in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            record_spans[record_index].append(Span(start, end, self.labels[label], round(score, 6)))
        return record_spans


def _include_punctuation(spans: list[Span], text: str, punctuation: Punctuation) -> list[Span]:
    """Widen each span over the punctuation next to it, but not into a neighbouring span."""
    if punctuation == "none":
        return spans
    is_included = _PUNCTUATION_TESTS[punctuation]
    widened: list[Span] = []
    for index, span in enumerate(spans):
        start, end = span.start, span.end
        # Spans come layer by layer, and those of two layers may overlap.
        floor = widened[-1].end if widened and widened[-1].end <= start else 0
        ceiling = next(
            (after.start for after in spans[index + 1 : index + 2] if after.start >= end), len(text)
        )
        while start > floor and is_included(text[start - 1]):
            start -= 1
        while end < ceiling and is_included(text[end]):
            end += 1
        widened.append(Span(start, end, span.label, span.score))
    return widened
