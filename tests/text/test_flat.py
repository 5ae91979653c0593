from hypothesis import given, settings
from hypothesis import strategies as st

from propray.text.flat import FlatTexts, word_ranges
from propray.text.units import words

AWKWARD = "ab1 .'\n\r\t\u200d\u0301\ufeff\x00😀👍🏽🇩🇪漢ก\u0e33\u0600\u1100\u1161𝒂\uffff"


@settings(max_examples=400)
@given(st.lists(st.text(AWKWARD, max_size=8) | st.text(max_size=8), max_size=4))
def test_words_found_on_arrays_are_those_of_the_pattern(texts):
    flat = FlatTexts.of(texts)
    found = word_ranges(flat)
    for index, text in enumerate(texts):
        assert list(map(tuple, (found.row(index) - flat.bounds[index]).tolist())) == words(text)
