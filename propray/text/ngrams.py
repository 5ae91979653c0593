"""Hashes the words and word pairs of texts, and sums the rows that those hashes pick from a table.

The loops run over Arrow's own UTF-8 bytes. A word is a run of letters, marks and digits, with case and width
folded. In scripts without spaces, such as Chinese or Thai, each character is a word, so a pair is a
character bigram. This module imports nothing else of propray, and is copied into exports.
"""

import functools
import unicodedata
from dataclasses import dataclass

import numba
import numpy as np
import pyarrow as pa
import safetensors.numpy

MODEL_BITS = 22
"""The size of a stored model's hashes. Like the hash and `divisors`, it is part of the stored format."""
OPENING_WORDS, OPENING_MASK, OPENING_COUNT = 4, 0x2A5A5A, 2
"""A text's first words say what kind of question or request it is, so a model sees each of them again, as so
many pairs whose hash is the word's with the mask's bits flipped."""
_LONG_TEXT = 400
_NARROW = 8
_PLANE = 0x10000
_ALONE = 1 << 31
"""The flag of a character that is a word by itself."""
# Thai and Lao, Tibetan, Myanmar, Khmer, kana and Han, and Han's compatibility forms.
_UNSPACED = ((0x0E00, 0x109F), (0x1780, 0x17FF), (0x2E80, 0x9FFF), (0xF900, 0xFAFF))
_WORD_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_PAIR_FACTOR = np.uint64(0xC2B2AE3D27D4EB4F)


def features(texts: pa.Array | pa.ChunkedArray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of all texts' words and pairs, each below `2**bits`, and each text's bounds."""
    return _features(*_buffers(texts), _characters(), np.uint64(64 - bits))


def sums(texts: pa.Array | pa.ChunkedArray, table: np.ndarray) -> np.ndarray:
    """Sum each text's rows of a `table` (2**bits, width), and divide by the root of their number.

    The result is (texts, width), and is zero for a text without words.
    """
    bits = len(table).bit_length() - 1
    totals, counts = _sums(*_buffers(texts), _characters(), np.uint64(64 - bits), table, None)
    return totals / np.sqrt(counts.clip(1), dtype=np.float32)[:, None]


def divisors(counts: np.ndarray) -> np.ndarray:
    """Return what a `Table` divides the sum by, for texts with these numbers of words and pairs.

    It follows the length of a text's vector of counts, which grows with the root of their number at first,
    and with the number itself once words repeat.
    """
    counts = counts.clip(1).astype(np.float32)
    return np.sqrt(counts * (1 + counts / _LONG_TEXT))


@dataclass(frozen=True)
class Table:
    """A linear model over the words and pairs that it knows."""

    hashes: np.ndarray
    """The known hashes, of `MODEL_BITS` bits."""
    weights: np.ndarray
    """A float32 row for any unknown word, one for any unknown pair, and then one for each of the `hashes`."""
    bias: np.ndarray

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Table":
        """Read a safetensors file. The loops check no bounds, so its shapes are checked here."""
        table = cls(**safetensors.numpy.load(stored))
        if table.weights.shape != (len(table.hashes) + 2, len(table.bias)):
            raise ValueError("the weights do not fit the hashes")
        return table

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({"hashes": self.hashes, "weights": self.weights, "bias": self.bias})

    def __call__(self, texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Return the outputs, as (texts, width)."""
        shift, parts = np.uint64(64 - MODEL_BITS), [np.zeros((0, len(self.bias)), np.float32)]
        for chunk in texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]:
            totals, counts = _sums(*_buffers(chunk), _characters(), shift, self.weights, self.rows)
            totals /= divisors(counts)[:, None]
            totals += self.bias
            parts.append(totals)
        return parts[1] if len(parts) == 2 else np.concatenate(parts)

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The row of the weights for each possible hash, which is 0 if it is unknown."""
        rows = np.zeros(2**MODEL_BITS, np.uint32)
        rows[self.hashes] = np.arange(len(self.hashes)) + 2
        return rows


def _buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the texts' bytes and bounds. A null is an empty text."""
    texts = texts.cast(pa.large_string()).fill_null("")
    array = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    _, bounds, data = array.buffers()
    if not len(array) or not data:
        buffers = np.zeros(0, np.uint8), np.zeros(len(array) + 1, np.int64)
    else:
        buffers = (
            np.frombuffer(data, np.uint8),
            np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset),
        )
    for buffer in buffers:
        # Numba would compile the loops again for each mix of writable and read-only buffers.
        buffer.flags.writeable = False
    return buffers


@functools.cache
def _characters() -> np.ndarray:
    """Return the folded form of each character of Unicode's first plane, which is 0 if it ends a word."""
    table = np.zeros(_PLANE, np.uint32)
    for code in range(_PLANE):
        character = chr(code)
        category = unicodedata.category(character)
        # An unassigned character counts as the letter that a later Unicode is likely to make of it.
        if category[0] in "LMN" or category == "Cn":
            table[code] = ord(unicodedata.normalize("NFKC", character).casefold()[0])
    for first, last in _UNSPACED:
        table[(first <= table) & (table <= last)] |= _ALONE
    return table


@numba.njit(cache=True, nogil=True, inline="always")
def _hash_words(text: np.ndarray, characters: np.ndarray, words: np.ndarray) -> int:
    """Write the hash of each word of a UTF-8 text to `words`, and return their number."""
    count, position, word = 0, 0, np.uint64(0)
    while position < len(text):
        code = np.int64(text[position])
        position += 1
        if code >= 0x80:
            following = 1 if code < 0xE0 else 2 if code < 0xF0 else 3
            code &= 0x3F >> following
            for byte in text[position : position + following]:
                code = code << 6 | np.int64(byte) & 0x3F
            position += following
        folded = np.uint64(characters[code] if code < _PLANE else code | _ALONE)
        if folded >= _ALONE:
            words[count] = word
            count += word != 0
            words[count] = folded * _WORD_FACTOR
            count, word = count + 1, np.uint64(0)
        else:
            # Word ends cannot be predicted, so this takes no branch on them.
            words[count] = word
            count += (folded == 0) & (word != 0)
            word = (word + folded) * _WORD_FACTOR * np.uint64(folded != 0)
    words[count] = word
    return count + (word != 0)


@numba.njit(cache=True, nogil=True, inline="always")
def _pair(first: np.uint64, second: np.uint64) -> np.uint64:
    return ((first ^ first >> np.uint64(32)) * _PAIR_FACTOR + second) * _WORD_FACTOR


@numba.njit(cache=True, nogil=True, inline="always")
def _room_for_words(bounds: np.ndarray) -> np.ndarray:
    longest = 0
    for row in range(len(bounds) - 1):
        longest = max(longest, bounds[row + 1] - bounds[row])
    return np.empty(longest + 2, np.uint64)


@numba.njit(cache=True, nogil=True)
def _features(
    data: np.ndarray, bounds: np.ndarray, characters: np.ndarray, shift: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    words, starts = _room_for_words(bounds), np.zeros(len(bounds), np.int64)
    hashes, size = np.empty(2 * (bounds[-1] - bounds[0]), np.uint32), 0
    for row in range(len(bounds) - 1):
        for index in range(_hash_words(data[bounds[row] : bounds[row + 1]], characters, words)):
            hashes[size] = words[index] >> shift
            size += 1
            if index:
                hashes[size] = _pair(words[index - 1], words[index]) >> shift
                size += 1
        starts[row + 1] = size
    return hashes[:size].copy(), starts


@numba.njit(cache=True, nogil=True)
def _sums(
    data: np.ndarray,
    bounds: np.ndarray,
    characters: np.ndarray,
    shift: np.uint64,
    table: np.ndarray,
    rows: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's sum, and its number of words and pairs. Without `rows`, a hash is its own row."""
    words, width = _room_for_words(bounds), table.shape[1]
    word_rows, pair_rows = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32)
    totals, counts = np.zeros((len(bounds) - 1, width), np.float32), np.zeros(len(bounds) - 1, np.int64)
    for text in range(len(bounds) - 1):
        count = _hash_words(data[bounds[text] : bounds[text + 1]], characters, words)
        if not count:
            continue
        # Look-ups in a loop of their own wait for memory together.
        for index in range(count):
            word, pair = words[index] >> shift, _pair(words[max(0, index - 1)], words[index]) >> shift
            if rows is None:
                word_rows[index], pair_rows[index] = word, pair
            else:
                word_rows[index], pair_rows[index] = rows[word], max(np.uint32(1), rows[pair])
        total, counts[text] = totals[text], 2 * count - 1
        if width < _NARROW:
            # A few columns cannot fill a vector, so each is summed in a register.
            for column in range(width):
                value = table[word_rows[0], column]
                for index in range(1, count):
                    value += table[word_rows[index], column] + table[pair_rows[index], column]
                total[column] = value
        else:
            for column in range(width):
                total[column] = table[word_rows[0], column]
            for index in range(1, count):
                of_word, of_pair = table[word_rows[index]], table[pair_rows[index]]
                for column in range(width):
                    total[column] += of_word[column] + of_pair[column]
        if rows is not None:
            for index in range(min(count, OPENING_WORDS)):
                opening = table[max(np.uint32(1), rows[words[index] >> shift ^ np.uint64(OPENING_MASK)])]
                for column in range(width):
                    total[column] += np.float32(OPENING_COUNT) * opening[column]
    return totals, counts
