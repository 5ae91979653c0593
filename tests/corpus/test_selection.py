from propray import Record, Span
from propray.corpus.selection import Nearest, with_marked_share


def test_rows_are_dropped_from_whichever_side_has_too_many():
    rows = [Record(str(n), "text", spans=[Span(0, 1)] * (n < 20)) for n in range(100)]
    for share, counts in ((0.5, (20, 20)), (0.2, (20, 80)), (0.1, (9, 80))):
        kept = with_marked_share(rows, share)
        assert (sum(bool(one.spans) for one in kept), sum(not one.spans for one in kept)) == counts


def test_the_rows_that_share_the_golds_words_are_nearest():
    gold = [Record("gold", "Taxes ruin towns.\nMayors raise taxes.")]
    texts = ["Boil pasta gently.", "Mayors love taxes.", "Whales sing.", "Towns grow."]
    nearest = Nearest(gold, "sentence", 0.5)
    assert [one.text for one in nearest([Record(text, text) for text in texts])] == [texts[1], texts[3]]
    assert nearest([]) == []
