import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers

from propray import formats
from propray.api.inputs import source_of
from propray.nn.encoders import load_tokenizer
from propray.tasks import tokenizing
from propray.tasks.tokenizing import Tokens
from propray.text.flat import FlatTexts
from tests import toy

PARTS = [
    *toy.PLAIN[:4],
    " ",
    " ",
    " ",
    "  ",
    "\n",
    "\t",
    "\xa0",
    '."',
    "é",
    "\u0301",
    "😀",
    "漢",
    "\x00",
    "²",
    "A",
]


@pytest.fixture(scope="module")
def tokenizers(encoders):
    return {kind: Tokens(load_tokenizer(str(folder)), 64) for kind, folder in encoders.items()}


def assert_same_as_the_models_own(tokens, texts):
    flat = FlatTexts.of(texts)
    ids, offsets, bounds = tokens.encode(flat)
    for index, own in enumerate(tokens.backend.encode_batch(texts, add_special_tokens=False)):
        row = slice(bounds[index], bounds[index + 1])
        assert ids[row].tolist() == own.ids
        assert (offsets[row, 1] - flat.bounds[index]).tolist() == [end for _, end in own.offsets]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(PARTS), max_size=10).map("".join), max_size=6),
    st.sampled_from(toy.KINDS),
)
def test_pieces_give_the_tokens_of_whole_texts(tokenizers, texts, kind):
    assert_same_as_the_models_own(tokenizers[kind], texts)
    assert tokenizers[kind].by_piece


@pytest.mark.parametrize("kind", toy.KINDS)
def test_pieces_give_the_tokens_of_real_articles(tokenizers, real_data, kind):
    articles = formats.read_labelled(source_of(real_data / "ptc2020/dev-articles"))
    assert_same_as_the_models_own(tokenizers[kind], [article.text for article in articles])
    assert tokenizers[kind].by_piece


def test_a_tokenizer_that_reads_across_spaces_gets_whole_texts(encoders):
    tokenizer = load_tokenizer(str(encoders["bert"]))
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("new road", "school")
    tokens = Tokens(tokenizer, 64)
    for text in ("a road", "a new", "a new road"):
        assert_same_as_the_models_own(tokens, [text])
    assert not tokens.by_piece


def test_texts_that_agree_in_one_thread_do_not_switch_pieces_back_on(encoders, monkeypatch):
    tokenizer = load_tokenizer(str(encoders["bert"]))
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("new road", "school")
    tokens = Tokens(tokenizer, 64)

    def interrupted(texts):
        monkeypatch.undo()
        tokens.encode(FlatTexts.of(["a new road"]))
        return tokens._encode_pieces(texts)

    monkeypatch.setattr(tokens, "_encode_pieces", interrupted)
    tokens.encode(FlatTexts.of(["a road"]))
    assert not tokens.by_piece


def test_the_memory_of_pieces_is_bounded(encoders, monkeypatch):
    monkeypatch.setattr(tokenizing, "_MAX_REMEMBERED_PIECES", 50)
    tokens = Tokens(load_tokenizer(str(encoders["bert"])), 64)
    for numbers in np.arange(400).reshape(20, 20):
        assert_same_as_the_models_own(tokens, [" ".join(map(str, numbers))])
        assert len(tokens._pieces) <= 70
