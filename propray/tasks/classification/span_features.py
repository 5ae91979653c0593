"""Span features that a window cannot show: repetition in the whole text, and the span's full length."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from propray.text.units import words

WIDTHS = {"repetition": 12, "length": 2}
# Next to hundreds of hidden values, inputs of size 1 are learned too slowly.
_SCALE = 4
_STEM_LETTERS = 5


def span_features(text: str, spans: Sequence[tuple[int, int]], inputs: Sequence[str]) -> list[np.ndarray]:
    """Return a vector of the features that `inputs` names for each span.

    Repeats ignore case and punctuation, and are counted for whole words and for their first letters.
    """
    ranges = [(start, end) for start, end in words(text) if text[start].isalnum()]
    starts, ends = [start for start, _ in ranges], [end for _, end in ranges]
    folded_words = [text[start:end].casefold() for start, end in ranges]
    indexes = [_WordIndex(folded_words), _WordIndex([word[:_STEM_LETTERS] for word in folded_words])]
    vectors = []
    for start, end in spans:
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        values: list[float] = []
        if "repetition" in inputs:
            for index in indexes:
                repeats = index.other_starts(first, last)
                count, before = len(repeats), bisect_left(repeats, first)
                values += [count > 0, count > 1, count > 3, math.log1p(count), before > 0, math.log1p(before)]
        if "length" in inputs:
            values += [math.log1p(max(0, last - first)) / 2, last - first == 1]
        vectors.append(_SCALE * np.array(values, np.float32))
    return vectors


class _WordIndex:
    def __init__(self, words: list[str]) -> None:
        self._words, self._places = words, defaultdict(list)
        for place, word in enumerate(words):
            self._places[word].append(place)

    def other_starts(self, first: int, last: int) -> list[int]:
        """Return the other positions at which the phrase `words[first:last]` starts, in order."""
        phrase = self._words[first:last]
        places = self._places[phrase[0]] if phrase else []
        return [
            place for place in places if place != first and self._words[place : place + len(phrase)] == phrase
        ]
