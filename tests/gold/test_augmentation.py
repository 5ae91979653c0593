from collections import Counter

import pytest

from propray import Record
from propray.formats.files.synonyms import read_synonyms
from propray.gold.augmentation import augmented, class_name_rows, downsampled
from propray.recipe.train import Augment

TEXT = "the large town voted for a new road on monday"
ROWS = [Record(str(n), TEXT, label="rare" if n < 3 else "usual") for n in range(13)]


@pytest.mark.parametrize(("method", "words"), [("oversample", 10), ("drop", 8), ("synonyms", 12)])
def test_the_minority_is_topped_up_with_changed_copies(method, words):
    found = augmented(ROWS, Augment(method=method, rate=0.2, synonyms="x"), {"large": ["big"]}, 0)
    assert found[:13] == ROWS and Counter(one.label for one in found) == {"rare": 10, "usual": 10}
    assert sorted(Counter(one.id for one in found[13:]).values()) == [2, 2, 3]
    for one in found[13:]:
        remaining = iter(TEXT.split())
        assert len(one.text.split()) == words and all(
            word in remaining for word in one.text.split() if word != "big"
        )


def test_downsampling_keeps_every_positive():
    assert Counter(one.label for one in downsampled(ROWS, 2, 0)) == {"rare": 3, "usual": 6}
    assert downsampled(ROWS, 9, 0) == ROWS


def test_synonyms_come_from_solr_lists_and_wordnet(tmp_path):
    (tmp_path / "list.txt").write_text("# a comment\nBig, large\n\ntv => television\n")
    assert read_synonyms(tmp_path / "list.txt") == {"big": ["large"], "large": ["Big"], "tv": ["television"]}
    (tmp_path / "data.adj").write_text(
        "  1 A licence\n00000001 00 s 02 well_off(p) 0 rich 1 000 | having money\n"
    )
    assert read_synonyms(tmp_path) == {"well off": ["rich"], "rich": ["well off"]}


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (["card_arrival", "lostCard", "体育"], ["card arrival", "lost Card", "体育"]),
        (["0", "1"], []),
        (["A", "B"], []),
        (["class 1", "class 2", "class 3"], []),
    ],
)
def test_class_names_become_rows_unless_they_are_codes(labels, texts):
    rows = class_name_rows([Record(label, "text", label=label) for label in labels])
    assert [(row.text, row.label) for row in rows] == list(zip(texts, labels, strict=False))
