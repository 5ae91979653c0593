"""What a window cannot show of a span: how often its words come in the whole text, and its full length."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from propray.text.units import words

WIDTHS = {"repetition": 12, "length": 2}
# Next to hundreds of hidden values, inputs of size 1 are learned too slowly.
_SCALE = 4
_STEM = 5


def span_features(text: str, spans: Sequence[tuple[int, int]], inputs: Sequence[str]) -> list[np.ndarray]:
    """Repeats ignore case and punctuation, and are counted for whole words and for their first letters."""
    ranges = [(start, end) for start, end in words(text) if text[start].isalnum()]
    starts, ends = [start for start, _ in ranges], [end for _, end in ranges]
    plain = [text[start:end].casefold() for start, end in ranges]
    indexes = [_Index(plain), _Index([word[:_STEM] for word in plain])]
    found = []
    for start, end in spans:
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        values: list[float] = []
        for index in indexes if "repetition" in inputs else ():
            others = index.others(first, last)
            count, before = len(others), bisect_left(others, first)
            values += [count > 0, count > 1, count > 3, math.log1p(count), before > 0, math.log1p(before)]
        if "length" in inputs:
            values += [math.log1p(max(0, last - first)) / 2, last - first == 1]
        found.append(_SCALE * np.array(values, np.float32))
    return found


class _Index:
    def __init__(self, words: list[str]) -> None:
        self._words, self._places = words, defaultdict(list)
        for place, word in enumerate(words):
            self._places[word].append(place)

    def others(self, first: int, last: int) -> list[int]:
        """Where else the words from `first` to `last` start, in order."""
        own = self._words[first:last]
        places = self._places[own[0]] if own else []
        return [place for place in places if place != first and self._words[place : place + len(own)] == own]
