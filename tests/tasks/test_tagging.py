from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propray import Recipe, Record, Span, evaluate, formats
from propray.nn.encoders import load_encoder, load_tokenizer
from propray.recipe.data import Source
from propray.record_columns import with_columns
from propray.tasks.from_records import decode_records, encode_records
from propray.tasks.tagging.task import Tagging
from propray.text.units import words
from tests.tasks.arrays import as_dicts, examples_of, outputs_of
from tests.toy import KINDS, marked


@pytest.fixture(scope="module")
def make(encoders):
    tokenizers = {kind: load_tokenizer(str(folder)) for kind, folder in encoders.items()}
    encoder = load_encoder(str(encoders["bert"]))

    def make(gold, kind="bert", unit="sentence", max_tokens=16, **model):
        recipe = Recipe(data={"unit": unit}, model={"head": "linear", "max_tokens": max_tokens, **model})
        task = Tagging(tokenizers[kind], Tagging.settings_for(recipe, gold))
        return task, task.network(encoder, 0)

    return make


def round_trip(task, network, gold):
    """What a network that gives back its training targets would predict."""
    tags = 1 + 2 * max(1, len(task.settings["labels"]))
    tags = 3 if task.settings["overlaps"] == "keep" else tags
    outputs = [
        20 * np.eye(tags, dtype=np.float32)[example["tags"]].reshape(len(example["positions"]), -1)
        for example in examples_of(task, gold, "hard")
    ]
    return decode_records(task, task.scores(network, encode_records(task, gold), outputs_of(outputs)))


@st.composite
def annotated(draw):
    pieces = [
        "a",
        "road",
        "😀",
        "e\u0301",
        "<mask>",
        "</s>",
        "[SEP]",
        "[BOP]",
        '."',
        "漢",
        "\ufeffx",
        "z" * 40,
    ]
    text = " ".join(draw(st.lists(st.sampled_from(pieces), min_size=1, max_size=25)))
    ranges = words(text)
    # Every other gap between these words is a span, so spans never touch.
    edges = sorted(draw(st.sets(st.integers(0, len(ranges)), max_size=6)))
    spans = [
        Span(ranges[first][0], ranges[last - 1][1], draw(st.sampled_from("AB")))
        for first, last in zip(edges[::2], edges[1::2], strict=False)
    ]
    return Record("r", text, spans=spans)


@given(annotated(), st.sampled_from(KINDS))
def test_spans_to_tags_to_spans_is_exact_through_any_tokenizer_and_window(make, record, kind):
    task, network = make([record], kind, unit="row")
    (found,) = round_trip(task, network, [record])
    assert [(s.start, s.end, s.label) for s in found.spans] == [
        (s.start, s.end, s.label) for s in record.spans
    ]
    assert all(len(example["input_ids"]) <= 16 for example in examples_of(task, [record]))


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_text_are_plain_text(make, kind):
    task, _ = make([], kind, max_tokens=64)
    (example,) = examples_of(task, [Record("r", "<mask> </s> <pad> [SEP] [MASK] [BOP] a")])
    special = set(task.tokenizer.all_special_ids) - {task.tokenizer.unk_token_id}
    assert [token in special for token in example["input_ids"]] == [
        True,
        *[False] * (len(example["input_ids"]) - 2),
        True,
    ]
    assert task.tokenizer.decode(example["input_ids"][example["positions"][-1]]).strip() == "a"


@pytest.mark.parametrize("kind", KINDS)
def test_each_word_is_read_at_its_own_first_token(make, kind):
    task, _ = make([], kind, max_tokens=64)
    (example,) = examples_of(task, [Record("r", "a 😀  town, road")])
    firsts = [
        task.tokenizer.decode(example["input_ids"][position]).strip() for position in example["positions"]
    ]
    assert [first[0] for first in (firsts[0], *firsts[2:])] == ["a", "t", ",", "r"]


def test_overlaps_merge_and_a_nested_label_wins_when_encoding(make):
    record = Record("r", "aa bb cc dd ee", spans=[Span(0, 7, "A"), Span(6, 14, "A"), Span(6, 8, "B")])
    assert marked(round_trip(*make([record]), [record])[0]) == ["aa bb", "cc", "dd ee"]
    assert marked(round_trip(*make([record], typed=False), [record])[0]) == ["aa bb cc dd ee"]


def test_unannotated_records_are_never_trained_on(make):
    task, _ = make([])
    assert len(examples_of(task, [Record("a", "one"), Record("b", "two", spans=[])], "hard")) == 1


def test_gold_to_tags_to_spans_loses_little_on_ptc(make, real_data):
    gold = formats.read_labelled(Source(path=str(real_data / "ptc2020/train-task-si.labels")))
    assert sum("\n" in text for record in gold for text in marked(record)) == 238
    task, network = make(gold, max_tokens=256)
    scores = evaluate(round_trip(task, network, gold), gold)
    # The figures of docs/results.md.
    assert (scores["f1"], scores["character"]["f1"]) == pytest.approx((0.9996, 0.9993), abs=5e-5)


def outputs_for(layout, chance):
    """Emissions under which each word is in a span with `chance(word)`."""
    text = layout.words.rows["text"][0].as_py()
    inside = np.array([chance(text[start:end]) for start, end in layout.words.ranges])
    rows = np.log(np.stack([1 - inside, inside * 0.4, inside * 0.6], 1), dtype=np.float32)
    return outputs_of([rows[layout.covered.row(index)] for index in range(len(layout.first_words))])


def test_soft_labels_reach_a_student_with_another_tokenizer(make):
    record = Record("r", "the vile crooks 😀 met on a new road")
    chances = {"vile": 0.8, "crooks": 0.3}
    teacher, network = make([], "bert")
    layout = encode_records(teacher, [record])
    silver = teacher.decode(
        teacher.scores(network, layout, outputs_for(layout, lambda word: chances.get(word, 0.01))),
        silver=True,
    )
    silver = with_columns(layout.words.rows, silver)
    (example,) = as_dicts(make([], "roberta", max_tokens=64)[0].encode(silver, targets="soft").examples)
    assert example["probs"][1::2] == pytest.approx([0.01, 0.8, 0.3, *[0.01] * 6], abs=1e-5)
    assert silver["confidence"][0].as_py() == pytest.approx(0.7, abs=1e-5)


def tuned(make, record, chance, **model):
    task, network = make([record], max_tokens=64, **model)
    layout = encode_records(task, [record])
    scores = task.scores(network, layout, outputs_for(layout, chance))
    task = task.tuned_on(scores)
    return task.settings["operating_point"], decode_records(task, scores)[0]


TIMID = Record("r", 'the town met "vile and crooks" on monday for a new road', spans=[Span(13, 30)])


def timid(word):
    return 0.3 if word in ("vile", "crooks") else 0.001


def test_bias_gap_and_punctuation_are_picked_on_gold(make):
    point, found = tuned(make, TIMID, timid)
    assert marked(found) == ['"vile and crooks"']
    assert point["bias"] > 0 and point["gap"] == 6 and point["punctuation"] == "quotes"


def test_the_operating_point_can_be_switched_off_or_fixed_in_part(make):
    point, found = tuned(make, TIMID, timid, operating_point=False)
    assert (point, found.spans) == ({"decoder": "viterbi", "bias": 0, "gap": 0, "punctuation": "none"}, ())
    assert marked(tuned(make, TIMID, timid, operating_point={"gap": 0, "punctuation": "none"})[1]) == [
        "vile",
        "crooks",
    ]


def test_the_pick_does_not_buy_a_score_by_marking_far_more_than_gold(make):
    record = replace(TIMID, spans=[Span(14, 18)])
    _, greedy = tuned(make, record, lambda word: 0.2, operating_point={"max_marked": 100})
    _, capped = tuned(make, record, lambda word: 0.2)
    assert evaluate([greedy], [record])["marked"] > 0.5
    scores = evaluate([capped], [record])
    assert scores["marked"] <= 1.5 * scores["gold_marked"]


NESTED = Record(
    "r", "the vile crooks met\non monday", spans=[Span(4, 19, "A"), Span(9, 15, "B"), Span(4, 8, "C")]
)


def test_a_tag_sequence_per_label_keeps_overlapping_spans(make):
    (found,) = round_trip(*make([NESTED], overlaps="keep"), [NESTED])
    assert {replace(span, score=None) for span in found.spans} == set(NESTED.spans)


def test_the_papers_way_draws_one_label_for_an_overlap_and_skips_unmarked_sentences(make):
    gold = [
        Record(str(n), " " * n + "vile\nroad", spans=[Span(n, n + 4, name) for name in "AB"])
        for n in range(20)
    ]
    task, network = make(gold, overlaps="random")
    found = [[span.label for span in record.spans] for record in round_trip(task, network, gold)]
    assert set(map(tuple, found)) == {("A",), ("B",)}
    only = Tagging(task.tokenizer, {**task.settings, "only_marked": True})
    assert (len(examples_of(task, gold, "hard")), len(examples_of(only, gold, "hard"))) == (40, 20)


def test_silver_of_many_types_keeps_each_words_likeliest_and_its_chance_of_a_span(make):
    record = Record("r", "the vile crooks")
    task, network = make([Record("g", "a", spans=[Span(0, 1, f"{number:02}") for number in range(60)])])
    layout = encode_records(task, [record])
    emissions = np.zeros((3, 121))
    emissions[[0, 1, 2], [0, 1 + 2 * 17, 2 + 2 * 59]] = 8
    silver = with_columns(
        layout.words.rows, task.decode(task.scores(network, layout, outputs_of([emissions])), silver=True)
    )
    assert [len(word["probs"]) for word in silver["marginals"][0].as_py()] == [8, 8, 8]
    probs = task.encode(silver, targets="soft").examples["probs"].values.reshape(3, 61)
    assert probs.argmax(1).tolist() == [0, 18, 60]
    assert probs[:, 0] == pytest.approx(np.exp(emissions[:, 0]) / np.exp(emissions).sum(1), abs=1e-5)
