"""Aligns words with tokens, and lays overlapping windows over units that are too long for one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from propray.arrays import Examples, Ragged, bounds_of, ranges, row_of_each
from propray.recipe.values import Unit
from propray.tasks.tokenizing import Tokens
from propray.text.flat import FlatTexts, word_ranges
from propray.text.units import units


@dataclass(frozen=True)
class Words:
    """Records laid out as one sequence of words, numbered from 0 across all of them."""

    rows: pa.Table
    ranges: np.ndarray
    """The start and end character of each word in its record, as (words, 2)."""
    record_bounds: np.ndarray
    """The first word of each record, then the number of words, as (records + 1,)."""
    unit_bounds: np.ndarray
    """The first word of each unit, then the number of words. No unit is empty."""


@dataclass(frozen=True)
class Layout:
    """Words, and the windows that cover them."""

    words: Words
    examples: Examples
    first_words: np.ndarray
    """The first word of each example, which has a value in `positions` for each of its words."""
    long_rows: tuple[str, ...] = ()

    @property
    def covered(self) -> Ragged:
        """The words of each example."""
        return ranges(self.first_words, self.first_words + self.examples["positions"].lengths)

    def stitching(self, order: np.ndarray) -> np.ndarray:
        """Return, for each word, its row among the outputs of the examples in this order.

        Where two windows overlap, each supplies its half of the shared words.
        """
        lengths, firsts = self.examples["positions"].lengths, self.first_words
        output_starts = np.empty_like(lengths)
        output_starts[order] = bounds_of(lengths[order])[:-1]
        borders = np.append((firsts + np.append(0, firsts + lengths)[:-1]) // 2, len(self.words.ranges))
        return np.arange(borders[-1]) + np.repeat(output_starts - firsts, np.diff(borders))


def find_words(rows: pa.Table, unit: Unit) -> tuple[Words, FlatTexts, np.ndarray]:
    """Return the records' words, the texts of their units, and each word's position in those texts."""
    texts, langs = rows["text"].to_pylist(), rows["lang"].to_pylist()
    found = [
        (index, start, end)
        for index, (text, lang) in enumerate(zip(texts, langs, strict=True))
        for start, end in units(text, unit, lang)
    ]
    unit_texts = FlatTexts.of([texts[index][start:end] for index, start, end in found])
    record_of_unit, unit_starts, _ = np.array(found, np.int64).reshape(-1, 3).T
    flat = word_ranges(unit_texts)
    in_record = flat.values + np.repeat(unit_starts - unit_texts.bounds[:-1], flat.lengths)[:, None]
    record_bounds = flat.bounds[np.searchsorted(record_of_unit, np.arange(len(texts) + 1))]
    return Words(rows, in_record, record_bounds, flat.bounds), unit_texts, flat.values[:, 0]


def lay_out(rows: pa.Table, unit: Unit, tokens: Tokens) -> Layout:
    """Split records into units, and units into windows that fit the encoder."""
    words, unit_texts, word_starts = find_words(rows, unit)
    ids, offsets, token_bounds = tokens.encode(unit_texts)
    unit_of_word, token_counts = row_of_each(words.unit_bounds), np.diff(token_bounds)
    # A word takes the first token that reaches it; one the tokenizer drops borrows a neighbour's.
    first_tokens = np.searchsorted(np.maximum.accumulate(offsets[:, 1]), word_starts, side="right")
    last_tokens = token_bounds[:-1] + np.maximum(token_counts - 1, 0)
    first_tokens = np.clip(first_tokens, token_bounds[unit_of_word], last_tokens[unit_of_word])

    is_long = token_counts > tokens.room
    windows = np.stack([words.unit_bounds[:-1], words.unit_bounds[1:]], 1)
    cut_windows = [
        (start + first, start + last)
        for start, stop in windows[is_long].tolist()
        for first, last in _windows(first_tokens[start:stop], tokens.room)
    ]
    windows = np.concatenate([windows[~is_long], np.array(cut_windows, np.int64).reshape(-1, 2)])
    first_words, last_words = windows[np.argsort(windows[:, 0])].T

    begins, covered = first_tokens[first_words], ranges(first_words, last_words)
    ends = np.minimum(begins + tokens.room, token_bounds[unit_of_word[first_words] + 1])
    positions = first_tokens[covered.values] + np.repeat(len(tokens.prefix) - begins, covered.lengths)
    examples = {
        "input_ids": tokens.windows(ids, [(begins, ends)]),
        "positions": Ragged(positions.astype(np.int32), covered.bounds),
    }
    return Layout(words, examples, first_words)


def _windows(first_tokens: np.ndarray, room: int) -> Iterator[tuple[int, int]]:
    """Yield the range of words in each window of one unit.

    Each window starts at a word and shares about a third of the one before.
    """
    first = 0
    while (last := int(np.searchsorted(first_tokens, first_tokens[first] + room))) < len(first_tokens):
        yield first, last
        first = int(np.searchsorted(first_tokens, first_tokens[first] + room * 2 // 3))
    yield first, len(first_tokens)
