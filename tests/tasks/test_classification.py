import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propray import Recipe, Record, Span
from propray.nn.encoders import load_tokenizer
from propray.tasks import TASKS
from propray.tasks.classification.decisions import span_label_column, with_threshold
from propray.tasks.classification.span_features import span_features
from propray.tasks.from_records import as_table, decode_records, encode_records
from tests.tasks.arrays import as_dicts, examples_of, outputs_of

GOLD = [
    Record("a", "a b", label="no", spans=[Span(0, 1, "X")]),
    Record("b", "c", label="yes", spans=[Span(0, 1, "Y")]),
]


@pytest.fixture(scope="module")
def make(encoders):
    tokenizer = load_tokenizer(str(encoders["bert"]))

    def make(task, gold=GOLD, **model):
        return TASKS[task](tokenizer, TASKS[task].settings_for(Recipe(task=task, model=model), gold))

    return make


def window(task, before, inside, after):
    """The words of each part that the example holds. Each is one token, and each side has sentence ends."""
    start = 2 * before
    text = (". " * before) + ("b " * inside) + ("! " * after)
    (example,) = examples_of(task, [Record("r", text, spans=[Span(start, start + 2 * inside - 1)])])
    ids = example["input_ids"].tolist()
    return [ids.count(task.tokenizer.convert_tokens_to_ids(word)) for word in ".b!"], example


@given(st.integers(0, 20), st.integers(1, 20), st.integers(0, 20), st.sampled_from(["markers", "span_cls"]))
def test_context_is_equal_on_both_sides_until_one_runs_out(make, before, inside, after, head):
    (left, span, right), example = window(
        make("span_classification", head=head, max_tokens=16), before, inside, after
    )
    room = 12 if head == "markers" else 14
    assert span == min(inside, room) and len(example["input_ids"]) <= 16
    assert left == right or (left == before < right) or (right == after < left)
    assert left + span + right >= min(room - 1, before + inside + after)


def test_markers_and_positions_enclose_the_span_and_context_can_be_capped(make):
    marked = make("span_classification", head="markers", context=1)
    counts, example = window(marked, 5, 2, 5)
    assert counts == [1, 2, 1]
    assert np.flatnonzero(example["input_ids"] >= len(marked.tokenizer)).tolist() == [2, 5]
    assert window(make("span_classification", head="span_cls", context=1), 5, 2, 5)[1][
        "positions"
    ].tolist() == [2, 3]


def test_a_span_longer_than_the_window_keeps_its_two_ends(make):
    task, text = make("span_classification", head="span_cls", max_tokens=8), "a b c d e f g h i j"
    (example,) = examples_of(task, [Record("r", text, spans=[Span(0, len(text))])])
    assert task.tokenizer.decode(example["input_ids"][1:-1]) == "a b c h i j"


def test_a_span_listed_twice_is_one_example_and_gets_its_two_best_labels(make):
    record = Record("r", "a b", spans=[Span(0, 1, "X"), Span(2, 3, "X"), Span(0, 1, "Y")])
    examples = examples_of(make("span_classification"), [record], "hard")
    assert [example["targets"].tolist() for example in examples] == [[1, 1], [1, 0]]
    (found,) = span_label_column(
        as_table([record]), np.array([[0.2, 0.9, 0.4], [0.7, 0.1, 0.1]]), list("XYZ")
    )
    assert [(span["start"], span["label"]) for span in found.as_py()] == [(0, "Y"), (2, "X"), (0, "Z")]


def test_repeats_are_counted_without_case_or_punctuation():
    text = 'Fake news! So "fake, NEWS" again. Fake newspaper.'
    first, second, lone = (
        features / 4 for features in span_features(text, [(0, 9), (15, 25), (27, 32)], ["repetition"])
    )
    assert (
        np.expm1([first[3], first[5], second[3], second[5]]) == pytest.approx([1, 0, 1, 1]) and not lone.any()
    )


@pytest.mark.parametrize(
    ("policy", "wanted"),
    [("start", ["a b c d e f"]), ("ends", ["a b c h i j"]), ("windows", ["a b c d e f", "e f g h i j"])],
)
def test_long_text_follows_its_policy_and_windows_are_averaged(make, policy, wanted):
    task = make("text_classification", max_tokens=8, long_text=policy)
    encoded = encode_records(task, [Record("r", "a b c d e f g h i j")])
    assert [
        task.tokenizer.decode(example["input_ids"][1:-1]) for example in as_dicts(encoded.examples)
    ] == wanted
    outputs = np.log([[0.9, 0.1], [0.3, 0.7]])[: len(wanted)]
    (found,) = decode_records(task, task.scores(None, encoded, outputs_of(outputs[:, None])))
    assert found.probs["yes"] == pytest.approx(np.exp(outputs)[:, 1].mean())


@pytest.mark.parametrize(
    ("gold", "keys", "wanted"),
    [
        ([Record("", "a b", label=label) for label in ("toxic", "clean")], {}, "max"),
        ([Record("", "a b", labels=["x", "y"])], {}, "max"),
        ([Record("", "a b", label=label) for label in "xyz"], {}, "windows"),
        ([Record("", "a b", label=label) for label in ("Positive", "Negative")], {}, "windows"),
        ([Record("", "word " * 900, label=label) for label in ("toxic", "clean")], {}, "windows"),
        (GOLD, {"format": 1}, "windows"),
        (GOLD, {"model": {"long_text": "ends"}}, "ends"),
    ],
)
def test_a_class_that_is_learned_from_short_texts_and_looked_for_is_found_in_any_window(gold, keys, wanted):
    recipe = Recipe(task="text_classification", **keys)
    assert TASKS["text_classification"].settings_for(recipe, gold)["long_text"] == wanted


def test_the_threshold_that_separates_dev_is_picked(make):
    gold = np.eye(2, dtype=bool)[[0, 0, 1, 1]]
    table = np.array([[1 - p, p] for p in (0.05, 0.195, 0.205, 0.4)])
    assert with_threshold(gold, table, make("text_classification").settings)["operating_point"] == {
        "threshold": 0.2
    }


def test_tags_in_columns_become_one_hot_inputs(make):
    gold = [
        Record("a", "a", label="no", columns={"pos": "DET NOUN", "ner": []}),
        Record("b", "b", label="yes", columns={"pos": '["NOUN"]', "ner": ["PER"]}),
    ]
    task = make("text_classification", gold, tag_columns=["pos", "ner"])
    assert task.settings["tags"] == ["ner=PER", "pos=DET", "pos=NOUN"]
    assert [example["features"].tolist() for example in examples_of(task, gold)] == [[0, 1, 1], [1, 0, 1]]
