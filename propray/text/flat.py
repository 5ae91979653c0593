"""Many texts as one array of characters, and their words, found without a loop in Python."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from propray.arrays import Ragged, bounds_of
from propray.text.units import INVISIBLE, WORD_CHARACTER, words

_TABLE_SIZE = 2**16
"""Tables of characters cover the basic plane. Their last entry stands for all characters past it."""


class FlatTexts(NamedTuple):
    """Texts laid end to end. A position counts characters from the start of the first text."""

    strings: pa.LargeStringArray
    characters: np.ndarray
    """The code point at each position, capped so that it is an index into a `character_table`."""
    bounds: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "FlatTexts":
        code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        characters = np.minimum(code_points, _TABLE_SIZE - 1).astype(np.intp)
        return cls(pa.array(texts, pa.large_string()), characters, bounds_of(list(map(len, texts))))

    def pieces(self, bounds: np.ndarray) -> pa.LargeStringArray:
        """Return the same characters as strings that are cut at other positions."""
        data = self.strings.buffers()[2]
        utf8 = np.frombuffer(data, np.uint8)[
            : np.frombuffer(self.strings.buffers()[1], np.int64)[len(self.strings)]
        ]
        # Every byte of UTF-8 starts a character unless its first bits are 10.
        first_bytes = np.flatnonzero(np.append(utf8 & 0xC0 != 0x80, True))
        return pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(first_bytes[bounds]), data)


@functools.cache
def character_table(pattern: str) -> np.ndarray:
    """Return whether each of `FlatTexts.characters` matches the pattern. None past the basic plane does."""
    table = np.zeros(_TABLE_SIZE, bool)
    for match in regex.finditer(f"(?:{pattern})+", "".join(map(chr, range(_TABLE_SIZE - 1))), regex.V1):
        table[match.start() : match.end()] = True
    return table


def word_ranges(texts: FlatTexts) -> Ragged:
    """Return the start and end position (words, 2) of each text's words, as `units.words` defines them."""
    characters, bounds = texts.characters, texts.bounds
    in_run = character_table(WORD_CHARACTER)[characters]
    stands_alone = ~(in_run | character_table(f"[{INVISIBLE}]")[characters])
    is_joined = np.zeros(len(characters) + 1, bool)
    is_joined[1:-1] = in_run[1:] & in_run[:-1]
    is_joined[bounds] = False
    is_visible = in_run | stands_alone
    is_start, is_last = is_visible & ~is_joined[:-1], is_visible & ~is_joined[1:]

    # Emoji and other clusters of several characters need the full rules, so their texts go through those.
    extends = character_table(r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]")[characters]
    is_intricate = ~character_table(r"\P{GCB=Prepend}")[characters]
    is_intricate[1:] |= extends[1:] & stands_alone[:-1]
    for index in np.unique(np.searchsorted(bounds, np.flatnonzero(is_intricate), "right") - 1).tolist():
        text = slice(bounds[index], bounds[index + 1])
        starts, ends = np.array(words(texts.strings[index].as_py()), np.int64).reshape(-1, 2).T
        is_start[text] = is_last[text] = False
        is_start[text.start + starts] = is_last[text.start + ends - 1] = True

    starts = np.flatnonzero(is_start)
    return Ragged(np.stack([starts, np.flatnonzero(is_last) + 1], 1), np.searchsorted(starts, bounds))
