"""Measures how unsure a model is of a prediction, and what it is unsure about."""

import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

from propray.records import Record

_TOPICS_KEPT = 8


class Uncertainty(NamedTuple):
    """A model's uncertainty about one row."""

    level: float
    """How much a label for the row is worth. It is 0 if the model is sure."""
    topics: Mapping[str, float]
    """The labels between which the model wavers, or the words of which it is unsure, each with a weight."""


def labels_whole_text(record: Record) -> bool:
    """Return whether the record is a prediction for the whole text, and not for its words or spans."""
    return bool(record.probs) and "marginals" not in record.columns


def uncertainty_of(record: Record) -> Uncertainty | None:
    """Return the uncertainty in a record's prediction, or None if it has no probabilities or scored spans.

    With one label a text, the level is the second highest probability divided by the highest. With several,
    it is the expected number of wrong labels. For spans it is the expected number of errors divided by the
    square root of the text's length, since a long text takes longer to label.
    """
    if record.probs and labels_whole_text(record):
        if record.label is None:
            chances = {label: min(prob, 1 - prob) for label, prob in record.probs.items()}
            return Uncertainty(sum(chances.values()), _main_topics(chances))
        best, second = heapq.nlargest(2, [*record.probs.values(), 0.0])
        return Uncertainty(second / best if best else 0.0, _main_topics(record.probs))
    by_words: dict[str, float] = {}
    for words, chance in _error_chances(record):
        by_words[words.casefold()] = by_words.get(words.casefold(), 0.0) + chance
    if not by_words:
        return None
    return Uncertainty(sum(by_words.values()) / math.sqrt(max(1, len(record.text))), _main_topics(by_words))


def _error_chances(record: Record) -> list[tuple[str, float]]:
    """Return each word with the chance that it is tagged wrongly.

    The output of `tag` has no word marginals, so it gives a pair for each span.
    """
    if "marginals" not in record.columns:
        return [
            (record.text[span.start : span.end], 1 - span.score)
            for span in record.spans or ()
            if span.score is not None
        ]
    return [
        (
            record.text[word["start"] : word["end"]],
            1 - max(1 - word["score"], *(word["probs"] or {"": word["score"]}).values()),
        )
        for word in record.columns["marginals"] or ()
    ]


def _main_topics(chances: Mapping[str, float]) -> dict[str, float]:
    """Return the roots of the largest chances, whose cosine between rows is Bhattacharyya's coefficient."""
    largest = heapq.nlargest(_TOPICS_KEPT, chances, key=chances.__getitem__)
    return {name: math.sqrt(max(0.0, chances[name])) for name in largest}
