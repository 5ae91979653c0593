import unicodedata

import numpy as np
import pyarrow as pa
import regex
from hypothesis import given
from hypothesis import strategies as st

from propray.text import ngrams

BITS = 20
TABLE = np.random.default_rng(0).normal(size=(2**BITS, 2)).astype(np.float32)


def hashes_of(text):
    return ngrams.features(pa.array([text]), BITS)[0].tolist()


def test_the_hashes_never_change():
    assert hashes_of("Hello world") == [931580, 565147, 506519]
    assert hashes_of("привет мир") == [13904, 58449, 660011]
    assert hashes_of("你好吗") == [208946, 303314, 38589, 174368, 867224]


def test_case_width_and_punctuation_do_not_count():
    assert hashes_of("ΟΔΟΣ, Ünï!  ＡＢ") == hashes_of("οδος ünï ab")
    assert hashes_of("a b") != hashes_of("b a") != hashes_of("ba")


@given(st.text(st.sampled_from("abcéßЖ1 ,.\n—你好ก😀")))
def test_words_are_those_of_a_regular_expression(text):
    words = regex.findall(r"[你好ก😀]|[^\W你好ก]+", unicodedata.normalize("NFKC", text))
    assert hashes_of(text) == hashes_of(" ".join(words))
    assert len(hashes_of(text)) == max(0, 2 * len(words) - 1)


@given(st.lists(st.none() | st.text(), max_size=8), st.integers(0, 3))
def test_sums_equal_the_rows_of_the_features_in_any_slice_of_an_array(texts, first):
    array = pa.array(texts, pa.string())[first:]
    rows = [TABLE[hashes_of(text or "")] for text in texts[first:]]
    expected = np.reshape([one.sum(0) / np.sqrt(max(1, len(one))) for one in rows], (-1, 2))
    assert np.allclose(ngrams.sums(array, TABLE), expected, atol=1e-4)
    assert np.allclose(ngrams.sums(pa.chunked_array([array[:1], array[1:]]), TABLE), expected, atol=1e-4)


def test_a_stored_table_keeps_its_meaning():
    """The hashes are those of `hello`, `hello world` and `hello` as an opening word. All else is unknown."""
    weights = np.array([[1], [10], [100], [1000], [10000]], np.float32)
    table = ngrams.Table(
        np.array([3726320, 2026077, 1212842], np.uint32), weights, np.array([0.5], np.float32)
    )
    outputs = ngrams.Table.from_bytes(table.to_bytes())(pa.array(["Hello, world", "world hello", None]))
    assert np.allclose(outputs[:, 0], np.array([21121, 20131, 0]) / np.sqrt(3 * 403 / 400) + 0.5)
