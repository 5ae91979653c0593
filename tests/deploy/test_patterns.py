import random

from propray.deploy.onnx_files import PATTERNS
from propray.deploy.predict import Splitter
from propray.text.units import units, words

PIECES = [
    *'aZ9 .!?“”"\n\r\t\x00\x1c\x85\xa0\u2028\u2029\ufeff\u200b\u200d\u0301\ufe0f\u20e3#',
    *"東京がก\u0e33\u0e31한ᄒ\u1161",
    *"😀👩🏽🔬🇯🇵❤\U000e0067\u0d4e\u0600\u2065\U00020000\U0001d400",
    *("क्ष", "ក្ក", "က္က", "\r\n", "Dr. ", "It is. ", "\n \n"),
]


def test_an_export_cuts_any_text_into_the_units_and_words_that_propray_does():
    rng = random.Random(0)
    texts = ["".join(rng.choices(PIECES, k=rng.randint(0, 12))) for _ in range(2000)]
    for unit in ("sentence", "paragraph", "row"):
        splitter = Splitter({"unit": unit, "patterns": PATTERNS}, split_sentences=True)
        for text in texts:
            expected = [
                [(start + first, start + last) for first, last in words(text[start:end])]
                for start, end in units(text, unit)
            ]
            assert splitter.words_by_unit({"text": text}) == expected, ascii(text)
