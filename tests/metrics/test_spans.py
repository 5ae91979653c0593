import pytest
from hypothesis import given
from hypothesis import strategies as st

from propray import DataError, Record, Span, evaluate

TEXT = "x" * 40
spans = st.lists(
    st.builds(
        lambda start, size, label: Span(start, start + size, label),
        st.integers(0, 30),
        st.integers(1, 10),
        st.sampled_from("AB"),
    ),
    max_size=5,
)
corpora = st.lists(st.tuples(spans, spans), min_size=1, max_size=3)


def scored(corpus, metric):
    sides = [[Record(str(n), TEXT, spans=pair[side]) for n, pair in enumerate(corpus)] for side in (0, 1)]
    return evaluate(*sides, metric=metric)


def as_sets(spans, typed):
    """Sets of characters, joined while any two of a label share one."""
    groups = []
    for span in spans:
        characters = {(position, span.label if typed else None) for position in range(span.start, span.end)}
        groups = [group for group in groups if not group & characters] + [
            characters.union(*(g for g in groups if g & characters))
        ]
    return groups


@given(corpora, st.booleans())
def test_overlap_equals_its_definition_over_sets_of_characters(corpus, typed):
    sets = [(as_sets(found, typed), as_sets(wanted, typed)) for found, wanted in corpus]
    pairs = [(s, t) for found, wanted in sets for s in found for t in wanted]
    scores = scored(corpus, "typed-overlap" if typed else "overlap")
    found_count, wanted_count = (max(1, sum(len(pair[side]) for pair in sets)) for side in (0, 1))
    assert scores["precision"] == pytest.approx(sum(len(s & t) / len(s) for s, t in pairs) / found_count)
    assert scores["recall"] == pytest.approx(sum(len(s & t) / len(t) for s, t in pairs) / wanted_count)


@given(corpora)
def test_character_f1_and_the_marked_share_count_characters(corpus):
    found, wanted = (
        {(n, c) for n, pair in enumerate(corpus) for span in pair[side] for c in range(span.start, span.end)}
        for side in (0, 1)
    )
    scores = scored(corpus, "character")
    assert scores["f1"] == pytest.approx(2 * len(found & wanted) / max(1, len(found) + len(wanted)))
    assert scores["marked"] == pytest.approx(len(found) / len(TEXT) / len(corpus))


@given(corpora, st.sampled_from(["overlap", "typed-overlap", "character", "exact"]))
def test_order_of_spans_and_documents_changes_nothing(corpus, metric):
    assert scored(corpus, metric) == scored([(a[::-1], b[::-1]) for a, b in corpus[::-1]], metric)


@pytest.mark.parametrize("metric", ["typed-overlap", "exact", "technique"])
def test_the_same_offsets_with_two_labels_are_both_scored(metric):
    gold = [Span(0, 5, "A"), Span(0, 5, "B")]
    assert scored([(gold[::-1], gold)], metric)["f1"] == 1
    assert scored([([Span(0, 5, "A"), Span(0, 5, "C")], gold)], metric)["f1"] == 0.5


def test_technique_refuses_spans_that_were_not_given():
    with pytest.raises(DataError, match="span 0-4"):
        scored([([Span(0, 4, "A")], [Span(0, 5, "A")])], "technique")


def test_sentences_are_scored_against_their_document():
    gold = [Record("d", "One two. Three four.", spans=[Span(15, 19)])]
    found = [Record("d#9", "Three four.", doc_id="d", offset=9, spans=[Span(6, 10)])]
    assert evaluate(found, gold)["f1"] == 1


def test_unannotated_gold_is_not_scored_and_a_missing_prediction_is_a_miss():
    gold = [Record("a", TEXT, spans=[Span(0, 5)]), Record("b", TEXT), Record("c", TEXT, spans=[Span(0, 5)])]
    scores = evaluate([gold[0], Record("b", TEXT, spans=[Span(1, 2)])], gold)
    assert (scores["precision"], scores["recall"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("found", "message"),
    [(Record("z", "y", spans=[]), "not in the gold"), (Record("a", "y", spans=[]), "different texts")],
)
def test_predictions_for_other_data_are_refused(found, message):
    with pytest.raises(DataError, match=message):
        evaluate([found], [Record("a", TEXT, spans=[])])


@pytest.mark.parametrize(
    ("predicted", "gold", "metric", "official"),
    [
        ("si-dev-overlapping.tsv", "dev-task-si.labels", "overlap", (0.327065, 0.619205, 0.428039)),
        ("tc-dev.tsv", "dev-task-flc-tc.labels", "typed-overlap", (0.593274, 0.563401, 0.577952)),
        ("tc-dev.tsv", "dev-task-flc-tc.labels", "technique", (0.558796,) * 3),
    ],
)
def test_real_predictions_score_as_the_official_scorers_say(real_data, predicted, gold, metric, official):
    scores = evaluate(real_data / "predictions" / predicted, real_data / "ptc2020" / gold, metric=metric)
    assert tuple(round(scores[name], 6) for name in ("precision", "recall", "f1")) == official


def test_evaluate_merges_span_labels_that_differ_only_in_spelling():
    def rows(labels):
        return [Record(str(row), "Ann left", spans=[Span(0, 3, label)]) for row, label in enumerate(labels)]

    figures = evaluate(rows(["NAME"] * 3), rows(["Name", "name", "Name "]), metric="exact")
    assert figures["score"] == 1 and len(figures["labels"]) == 1
