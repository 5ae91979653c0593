"""Aligns words with tokens, and lays overlapping windows over units that are too long for one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from propray.recipe.values import Unit
from propray.records import Record
from propray.tasks.base import Example
from propray.tasks.tokenizing import Tokens
from propray.text.units import units, words


@dataclass(frozen=True)
class Layout:
    """Records laid out as one sequence of words, numbered from 0 across all of them."""

    records: Sequence[Record]
    ranges: np.ndarray
    """The start and end character of each word in its record, as (words, 2)."""
    record_bounds: np.ndarray
    """The first word of each record, then the number of words, as (records + 1,)."""
    unit_bounds: np.ndarray
    """The first word of each unit, then the number of words. No unit is empty."""
    examples: list[Example]
    covered: list[slice]
    """The words in each example."""

    def stitch(self, outputs: Sequence[np.ndarray], width: int) -> np.ndarray:
        """Join the windows' outputs into one row per word, as (words, width).

        Where two windows overlap, each supplies its half of the shared words.
        """
        stitched = np.zeros((len(self.ranges), width), np.float32)
        reached = 0
        for covered, output in zip(self.covered, outputs, strict=True):
            first = (covered.start + reached) // 2
            stitched[first : covered.stop] = output[first - covered.start : covered.stop - covered.start]
            reached = covered.stop
        return stitched


class Windower:
    """Splits records into units, and units into windows that fit the encoder."""

    def __init__(self, tokens: Tokens, unit: Unit) -> None:
        self.tokens, self.unit, self.room = tokens, unit, tokens.room

    def lay_out(self, records: Sequence[Record]) -> Layout:
        pieces = [
            (index, start, record.text[start:end])
            for index, record in enumerate(records)
            for start, end in units(record.text, self.unit, record.lang)
        ]
        encodings = self.tokens.encode([text for _, _, text in pieces])

        ranges = [np.empty((0, 2), np.int64)]
        record_sizes = np.zeros(len(records) + 1, np.int64)
        unit_bounds = [0]
        examples, covered = [], []
        for (index, start, text), (ids, encoding) in zip(pieces, encodings, strict=True):
            word_ranges = np.array(words(text), np.int64)
            ends = np.array([end for _, end in encoding.offsets] or [0])
            # A word takes the first token that reaches it; one the tokenizer drops borrows a neighbour's.
            first_tokens = np.searchsorted(np.maximum.accumulate(ends), word_ranges[:, 0], side="right")
            first_tokens = np.minimum(first_tokens, len(ends) - 1)
            for first, last in self._windows(first_tokens, len(ends)):
                begin = first_tokens[first]
                examples.append(
                    {
                        "input_ids": self.tokens.window(ids[begin : begin + self.room]),
                        "positions": (first_tokens[first:last] - begin + len(self.tokens.prefix)).astype(
                            np.int32
                        ),
                    }
                )
                covered.append(slice(unit_bounds[-1] + first, unit_bounds[-1] + last))
            ranges.append(word_ranges + start)
            record_sizes[index + 1] += len(word_ranges)
            unit_bounds.append(unit_bounds[-1] + len(word_ranges))
        return Layout(
            records, np.concatenate(ranges), record_sizes.cumsum(), np.array(unit_bounds), examples, covered
        )

    def _windows(self, first_tokens: np.ndarray, token_count: int) -> Iterator[tuple[int, int]]:
        """Yield each window's range of words.

        Each window starts at a word and shares about a third of the one before.
        """
        first = 0
        while token_count > self.room:
            last = int(np.searchsorted(first_tokens, first_tokens[first] + self.room))
            if last == len(first_tokens):
                break
            yield first, last
            first = int(np.searchsorted(first_tokens, first_tokens[first] + self.room * 2 // 3))
        yield first, len(first_tokens)
