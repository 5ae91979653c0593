import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from propray import Record
from propray.text.units import cut, units, words

pieces = st.sampled_from(
    ["Mr. Ray", "went", "Home", ". ", "? ", '"', " ", "\n", "\r\n", "\ufeff", "😀", "e\u0301", "漢字", "。"]
)
texts = st.lists(pieces, max_size=30).map("".join) | st.text()


@given(texts, st.sampled_from(["row", "paragraph", "sentence"]))
def test_units_are_ordered_and_hold_every_word(text, unit):
    ranges = units(text, unit)
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(ranges))
    assert all(words(text[start:end]) for start, end in ranges)
    assert all(any(start <= first < end for start, end in ranges) for first, _ in words(text))


@given(texts, st.integers(0, 100))
def test_a_unit_knows_its_place_in_the_document(text, offset):
    document = "x" * offset + text
    for unit in cut(Record("row", text, doc_id="doc", offset=offset), "sentence"):
        assert (document[unit.offset : unit.offset + len(unit.text)], unit.doc_id) == (unit.text, "doc")


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("sentence", ["Title", "Mr. Ray left 😀.", "He came back.", "Then", "rain."]),
        ("paragraph", ["Title", "Mr. Ray left 😀. He came back.\r\nThen\nrain."]),
        ("row", ["Title\r\n \r\nMr. Ray left 😀. He came back.\r\nThen\nrain."]),
    ],
)
def test_each_kind_of_unit(unit, expected):
    text = "\ufeffTitle\r\n \r\nMr. Ray left 😀. He came back.\r\nThen\nrain.\n"
    assert [text[start:end] for start, end in units(text, unit)] == expected


def test_words_keep_accents_and_joined_emoji_whole():
    text = "\ufeffcafe\u0301's 👩\u200d👧, 漢字"
    assert [text[a:b] for a, b in words(text)] == ["cafe\u0301", "'", "s", "👩\u200d👧", ",", "漢", "字"]
