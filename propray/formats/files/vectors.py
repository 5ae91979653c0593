"""Reads fastText's text vectors, compressed or not.

The file has a line of sizes, then a word and its numbers per line.
"""

import zlib
from collections.abc import Collection

import numpy as np

from propray.errors import DataError
from propray.formats.files.compression import opened
from propray.paths import AnyPath


def read_vectors(path: AnyPath, top_words: int, extra_words: Collection[str]) -> tuple[list[str], np.ndarray]:
    """Return words and their vectors, of shape (words, dimensions).

    The words are the file's first `top_words`, which are its commonest, and any later ones in `extra_words`.
    """
    missing = {word.encode() for word in extra_words}
    vectors: dict[str, np.ndarray] = {}
    number = 1
    try:
        with opened(path) as file:
            rows, width = map(int, file.readline(100).decode("utf-8-sig").split())
            for number, line in enumerate(file, 2):
                word, _, numbers = line.partition(b" ")
                if line.strip() and (number - 2 < top_words or word in missing):
                    vector = np.array(numbers.split(), np.float32).reshape(width)
                    vectors.setdefault(word.decode(errors="replace"), vector)
                    missing.discard(word)
                if not missing and number - 1 >= top_words:
                    break
            else:
                if number - 1 < rows:
                    raise EOFError(f"{number - 1:,} of {rows:,} words")
    except ValueError:
        raise DataError(
            f"{path} line {number}: these are not fastText's text vectors. The first line gives the numbers "
            "of words and of dimensions, and each other line a word and that many numbers."
        ) from None
    except (EOFError, OSError, zlib.error) as error:
        raise DataError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from None
    if not vectors:
        raise DataError(f"{path} holds none of the gold's words. Name vectors of the gold's language.")
    return list(vectors), np.stack(list(vectors.values()))
