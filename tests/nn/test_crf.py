import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from propray.nn import crf
from propray.nn.encoders import load_encoder
from propray.nn.heads import CrfHead
from propray.nn.tagger import Tagger


def is_legal(path):
    return all(
        tag == 0 or tag % 2 or before in (tag - 1, tag) for before, tag in itertools.pairwise([0, *path])
    )


def all_paths(emissions, transitions, legal_only=True):
    words, tags = emissions.shape
    paths = [p for p in itertools.product(range(tags), repeat=words) if is_legal(p) or not legal_only]
    scores = [
        transitions.start[path[0]]
        + sum(emissions[word, tag] for word, tag in enumerate(path))
        + sum(transitions.step[a, b] for a, b in itertools.pairwise(path))
        + transitions.end[path[-1]]
        for path in paths
    ]
    return paths, torch.stack(scores)


@st.composite
def problems(draw, longest=4):
    torch.manual_seed(draw(st.integers(0, 10_000)))
    tags = draw(st.sampled_from([3, 5]))
    lengths = torch.tensor(draw(st.lists(st.integers(1, longest), min_size=1, max_size=3)))
    transitions = crf.Transitions(torch.randn(tags), torch.randn(tags, tags), torch.randn(tags))
    return 3 * torch.randn(len(lengths), int(lengths.max()), tags), lengths, transitions


@given(problems())
def test_viterbi_equals_brute_force_over_legal_paths(problem):
    emissions, lengths, transitions = problem
    for row, length, found in zip(emissions, lengths, crf.viterbi(*problem), strict=True):
        paths, scores = all_paths(row[:length], transitions)
        assert tuple(found[:length].tolist()) == paths[scores.argmax()]
        assert not found[length:].any()


@given(problems())
def test_marginals_equal_brute_force_over_legal_paths(problem):
    emissions, lengths, transitions = problem
    for row, length, found in zip(emissions, lengths, crf.log_marginals(*problem).exp(), strict=True):
        paths, scores = all_paths(row[:length], transitions)
        one_hot = torch.nn.functional.one_hot(torch.tensor(paths), row.shape[1])
        assert torch.allclose(found[:length], (scores.softmax(0)[:, None, None] * one_hot).sum(0), atol=1e-5)


@given(problems(longest=30))
def test_padding_changes_neither_paths_nor_marginals(problem):
    emissions, lengths, transitions = problem
    paths, marginals = crf.viterbi(*problem), crf.log_marginals(*problem).exp()
    for index, length in enumerate(lengths):
        alone = (emissions[index : index + 1, :length], length[None], transitions)
        assert torch.equal(crf.viterbi(*alone)[0], paths[index, :length])
        assert torch.allclose(crf.log_marginals(*alone)[0].exp(), marginals[index, :length], atol=1e-5)


def test_emissions_that_favour_o_then_i_decode_legally():
    emissions = torch.tensor([[[50.0, 0, 0], [0, 1, 50], [0, 0, 49]]])
    path = crf.viterbi(emissions, torch.tensor([3]), crf.Transitions.flat(3))[0].tolist()
    assert path == [0, 1, 2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_long_rows_with_large_emissions_stay_close_to_fp32_in_half_precision(dtype):
    torch.manual_seed(0)
    head, lengths = CrfHead(3), torch.tensor([512, 512])
    emissions = (torch.randint(2, (2, 512, 3)) * 100.0 - 50).requires_grad_()
    tags = torch.randint(2, (2, 512))
    with torch.autocast("cpu", dtype):
        loss = head.nll(emissions.to(dtype), lengths, tags)
        marginals = head.log_marginals(emissions.to(dtype), lengths)
    assert torch.allclose(loss, head.nll(emissions, lengths, tags), rtol=1e-4)
    assert torch.allclose(marginals.exp(), head.log_marginals(emissions, lengths).exp(), atol=1e-4)
    (loss.sum() - crf.by_class(marginals).sum()).backward()
    assert emissions.grad.isfinite().all()


@pytest.fixture
def holes(encoders):
    """A tagger and a padded batch whose words' first tokens are not adjacent."""
    torch.manual_seed(0)
    tagger = Tagger(load_encoder(str(encoders["bert"])), labels=1, head="crf", dropout=0).eval()
    batch = {
        "input_ids": torch.randint(5, 30, (2, 9)),
        "attention_mask": torch.ones(2, 9, dtype=torch.long),
        "positions": torch.tensor([[1, 4, 5, 7], [2, 6, 0, 0]]),
        "lengths": torch.tensor([4, 2]),
    }
    per_token = tagger.projection(tagger.encoder(batch["input_ids"]).last_hidden_state)
    return tagger, batch, [per_token[0, [1, 4, 5, 7]], per_token[1, [2, 6]]]


def test_loss_over_first_subwords_equals_brute_force_over_those_positions(holes):
    tagger, batch, rows = holes
    expected = 0
    for emissions, gold in zip(rows, [(0, 1, 2, 0), (1, 2)], strict=True):
        paths, scores = all_paths(emissions, tagger.head.transitions(), legal_only=False)
        expected -= scores.log_softmax(0)[paths.index(gold)]
    assert torch.allclose(
        tagger(**batch, tags=torch.tensor([[0, 1, 2, 0], [1, 2, 0, 0]])[:, :, None]), expected, atol=1e-5
    )


def test_soft_rows_learn_from_cross_entropy_with_the_marginals(holes):
    tagger, batch, rows = holes
    paths, scores = all_paths(rows[0], tagger.head.transitions(), legal_only=False)
    expected = -scores.log_softmax(0)[paths.index((0, 0, 0, 0))]
    paths, scores = all_paths(rows[1], tagger.head.transitions())
    inside = (scores.softmax(0)[:, None] * (torch.tensor(paths) > 0)).sum(0)
    teacher = torch.tensor([0.3, 0.9])
    expected += torch.nn.functional.binary_cross_entropy(inside, teacher, reduction="sum")
    probs = torch.zeros(2, 4, 2)
    probs[1, :2] = torch.stack([1 - teacher, teacher], 1)
    loss = tagger(
        **batch,
        tags=torch.zeros(2, 4, 1, dtype=torch.long),
        probs=probs[:, :, None],
        soft=torch.tensor([False, True]),
    )
    assert torch.allclose(loss, expected, atol=1e-5)
