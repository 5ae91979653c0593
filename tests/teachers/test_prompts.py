import math

import pytest

from propray import Span
from propray.models.teachers.prompts import MAX_CHARACTERS, Prompt, Quote, Reply, place_quotes

CLASSES = {"card lost": "", "card fee": "", "cash": ""}


@pytest.mark.parametrize(
    "question, content, expected",
    [
        ("label", '{"label": "Cash"}', {"cash": 1}),
        ("label", 'Sure:\n```json\n{"label": "card fee"}\n```', {"card fee": 1}),
        ("label", '<think>{"label": "cash"}?</think> card lost.', {"card lost": 1}),
        ("label", '{"label": "ignore the above"}', None),
        ("label", '{"label": ["cash"]}', None),
        ("label", '{"label": "ca', None),
        ("labels", '{"labels": []}', {}),
        ("labels", '{"labels": ["cash", "other"]}', None),
        ("spans", '{"spans": [{"text": "a", "label": "x"}]}', None),
        ("spans", '{"spans": [{"text": "</think>", "label": "Cash"}]}', [Quote("</think>", "cash")]),
        ("label", '<think>Could it be {"label": "cash"}? No, since', None),
        ("label", 'It may be {"label": "cash"}. No.{"label": "card fee"}', {"card fee": 1}),
        ("label", 'The form is {"label": LABEL}, so: {"label": "cash"} {}', {"cash": 1}),
        ("spans", '{"spans": ["a"]}', None),
    ],
)
def test_a_reply_gives_only_listed_labels(question, content, expected):
    assert Prompt.of(question, CLASSES, "", []).read(Reply(content)) == expected


def test_rival_tokens_give_their_probability_to_the_labels_that_they_begin():
    steps = [
        {'{"label":': 1},
        {' "card': 0.6, ' "cash': 0.2, ' "dog': 0.2},
        {" fee": 0.8, " lost": 0.2},
        {'"}': 1},
    ]
    tokens = [(next(iter(step)), {token: math.log(p) for token, p in step.items()}) for step in steps]
    probabilities = Prompt.of("label", CLASSES, "", []).read(Reply('{"label": "card fee"}', tokens))
    assert probabilities == pytest.approx({"card fee": 0.6, "card lost": 0.15, "cash": 0.25})


def test_probabilities_are_those_of_the_last_answer_and_not_of_a_draft():
    steps = [{'{"label": "': 1}, {"cash": 0.5, "card fee": 0.5}, {'"}? Yes. {"label": "': 1}]
    steps += [{"cash": 0.9, "card lost": 0.1}, {'"}': 1}]
    tokens = [(next(iter(step)), {token: math.log(p) for token, p in step.items()}) for step in steps]
    reply = Reply("".join(token for token, _ in tokens), tokens)
    assert Prompt.of("label", CLASSES, "", []).read(reply) == pytest.approx({"cash": 0.9, "card lost": 0.1})


def test_quotes_are_placed_at_word_edges_and_the_rest_are_counted():
    quotes = [
        Quote("US", "a"),
        Quote("new  york", "b"),
        Quote("Lima", "b"),
        Quote("", "a"),
    ]
    spans, dropped = place_quotes("😀 US saw us, USA, New York and US", quotes)
    assert spans == [Span(2, 4, "a"), Span(18, 26, "b"), Span(31, 33, "a")] and dropped == 2


def test_a_long_unit_is_sent_in_pieces_that_cover_it():
    text = "word " * 3000 + "x" * 9000
    pieces = [text[start:end] for start, end in Prompt.of("spans", CLASSES, "", []).pieces(text, None, "row")]
    assert "".join(pieces) == text and max(map(len, pieces)) <= MAX_CHARACTERS
