"""Finds the gold labels and spans that a model which did not learn from them contradicts most firmly."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from propray.recipe.tasks import SCORE, TaskInfo
from propray.records import Record, Span

_TINY = 1e-12


class Suspect(NamedTuple):
    """One annotation that may be wrong or missing."""

    kind: str
    gold: str | float | None
    suggested: str | float | None
    suspicion: float
    """p / (p + g), where p is the probability of the model's answer and g that of the gold's."""
    span: Span | None = None
    """The place in the text, or None if the label is for the whole text."""
    suggested_span: Span | None = None
    """The span that the model has in place of `span`, if their edges differ."""


def rank_suspects(
    task: TaskInfo, gold: Sequence[Record], predicted: Sequence[Record]
) -> list[tuple[int, Suspect]]:
    """Return each suspect with the index of its row, the likeliest error first.

    An annotation is a suspect if the model finds another answer more probable. A numeric score is one if the
    model misses it by more than twice its root mean squared error.
    """
    find = _in_found_spans if task.finds_spans else _in_given_spans if task.reads_spans else _in_text_labels
    if task.scores_texts:
        find = partial(_in_score, mean_squared_error=fmean(map(_squared_error, gold, predicted)))
    suspects = [
        (index, suspect)
        for index, pair in enumerate(zip(gold, predicted, strict=True))
        for suspect in find(*pair)
        if suspect.suspicion > 0.5
    ]
    return sorted(suspects, key=lambda pair: -pair[1].suspicion)


def _in_score(gold: Record, predicted: Record, mean_squared_error: float) -> Iterator[Suspect]:
    suspicion = _against(_squared_error(gold, predicted), 4 * mean_squared_error)
    yield Suspect("wrong score", gold.columns[SCORE], float(f"{predicted.columns[SCORE]:.4g}"), suspicion)


def _squared_error(gold: Record, predicted: Record) -> float:
    return (gold.columns[SCORE] - predicted.columns[SCORE]) ** 2


def _in_text_labels(gold: Record, predicted: Record) -> Iterator[Suspect]:
    probs = predicted.probs or {}
    if gold.label is not None:
        yield from _wrong_label(gold.label, probs, gold.classes)
        return
    for label, prob in probs.items():
        if label in gold.classes:
            yield Suspect("spurious label", label, None, 1 - prob)
        else:
            yield Suspect("missed label", None, label, prob)


def _in_given_spans(gold: Record, predicted: Record) -> Iterator[Suspect]:
    labels: dict[tuple[int, int], list[str]] = {}
    for span in gold.spans or ():
        labels.setdefault((span.start, span.end), []).append(str(span.label))
    for span, classified in zip(gold.spans or (), predicted.spans or (), strict=True):
        yield from _wrong_label(str(span.label), classified.probs or {}, labels[span.start, span.end], span)


def _wrong_label(
    label: str, probs: Mapping[str, float], also_gold: Sequence[str], span: Span | None = None
) -> Iterator[Suspect]:
    """Set the label against the likeliest one that the gold does not have in the same place."""
    if rivals := [name for name in probs if name not in also_gold]:
        rival = max(rivals, key=probs.__getitem__)
        yield Suspect("wrong label", label, rival, _against(probs[rival], probs.get(label, 0.0)), span)


def _in_found_spans(gold: Record, predicted: Record) -> Iterator[Suspect]:
    words, gold_spans, found_spans = _Words(predicted), gold.spans or (), predicted.spans or ()
    for span in gold_spans:
        label = words.name_of(span.label)
        alike = [other for other in found_spans if _overlap(other, span) and (other.label or "") == label]
        if len(alike) == 1:
            suspicion = words.against_edges(span, alike[0])
            yield Suspect("wrong edges", span.label, span.label, suspicion, span, alike[0])
        elif not alike:
            probs = words.mean_probs(span)
            spurious = Suspect(
                "spurious span", span.label, None, _against(probs.pop(None, 0), probs[label]), span
            )
            labels_here = [words.name_of(other.label) for other in gold_spans if _overlap(other, span)]
            suspects = [spurious, *_wrong_label(label, probs, labels_here, span)]
            yield max(suspects, key=lambda suspect: suspect.suspicion)
    for span in found_spans:
        if not any(_overlap(span, other) for other in gold_spans):
            probs = words.mean_probs(span)
            suspicion = _against(probs[words.name_of(span.label)], probs[None])
            yield Suspect("missed span", None, span.label, suspicion, span)


class _Words:
    """A tagger's probabilities for the words of one text. The label None stands for lying in no span."""

    def __init__(self, predicted: Record) -> None:
        self._marginals: list[dict[str, Any]] = predicted.columns["marginals"] or []
        self._is_typed = any(word["probs"] for word in self._marginals)
        self._starts = [word["start"] for word in self._marginals]
        self._ends = [word["end"] for word in self._marginals]

    def name_of(self, label: str | None) -> str:
        """Return the label as the model knows it, which for a model without labels is always ""."""
        return label if label and self._is_typed else ""

    def mean_probs(self, span: Span) -> dict[Any, float]:
        """Return each label's mean probability over the span's words, which is 0 for any other key."""
        indices, means = self._indices(span), defaultdict[Any, float](float)
        for index in indices:
            for label, prob in self._probs(index).items():
                means[label] += prob / len(indices)
        return means

    def against_edges(self, gold: Span, found: Span) -> float:
        """Return the suspicion of the least suspect word that only one of two spans with one label covers."""
        in_gold, in_found = set(self._indices(gold)), set(self._indices(found))
        inside = {
            index: self._probs(index).get(self.name_of(gold.label), 0.0) for index in in_gold ^ in_found
        }
        return min((prob if index in in_found else 1 - prob for index, prob in inside.items()), default=0.0)

    def _indices(self, span: Span) -> range:
        return range(bisect_right(self._ends, span.start), bisect_left(self._starts, span.end))

    def _probs(self, index: int) -> dict[Any, float]:
        word = self._marginals[index]
        return {None: 1 - word["score"], **(word["probs"] or {"": word["score"]})}


def _against(model: float, gold: float) -> float:
    return model / (model + gold + _TINY)


def _overlap(left: Span, right: Span) -> bool:
    return left.start < right.end and right.start < left.end
