import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from propray.arrays import Ragged
from propray.nn import crf
from propray.nn.batch import pack
from propray.nn.encoders import load_encoder
from propray.nn.heads import CrfHead, Sequences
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


@given(problems(longest=12))
def test_viterbi_without_transitions_equals_that_with_zeros(problem):
    emissions, lengths, _ = problem
    zeros = crf.Transitions.flat(emissions.shape[2])
    assert crf.viterbi(emissions, lengths, None).equal(crf.viterbi(emissions, lengths, zeros))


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


def flat(emissions, lengths, soft, longest=None):
    mask = crf.word_mask(lengths, emissions.shape[1])
    is_first = (torch.arange(emissions.shape[1]) == 0).expand_as(mask)[mask]
    return Sequences(
        emissions[mask], is_first, torch.full_like(is_first, soft), longest or mask.shape[1]
    ), mask


def head_with(transitions):
    head = CrfHead(len(transitions.start))
    for parameter, scores in zip(head.transitions(), transitions, strict=True):
        parameter.data = scores
    return head


@given(problems(longest=40), st.sampled_from([None, 64, 100]))
def test_the_loss_and_its_gradients_equal_pytorch_crfs(problem, longest):
    emissions, lengths, transitions = problem
    head, tags = head_with(transitions), torch.randint(emissions.shape[2], emissions.shape[:2])
    sequences, mask = flat(emissions.requires_grad_(), lengths, False, longest)
    ours = torch.stack([row.sum() for row in head(sequences, tags[mask])[0].split(lengths.tolist())])
    reference = -head.crf(emissions, tags, mask, reduction="none")
    assert torch.allclose(ours, reference, atol=1e-3)
    inputs = [emissions, *head.parameters()]
    gradients = (
        torch.autograd.grad(loss.sum(), inputs, materialize_grads=True) for loss in (ours, reference)
    )
    assert all(torch.allclose(own, theirs, atol=1e-3) for own, theirs in zip(*gradients, strict=True))


@given(problems(longest=40))
def test_the_marginals_in_training_equal_those_in_tagging(problem):
    emissions, lengths, transitions = problem
    sequences, mask = flat(emissions, lengths, True)
    _, found = head_with(transitions)(sequences, torch.zeros(int(lengths.sum()), dtype=torch.long))
    assert torch.allclose(found.exp(), crf.log_marginals(*problem)[mask].exp(), atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("soft", [False, True])
def test_long_rows_with_large_emissions_stay_close_to_fp32_in_half_precision(dtype, soft):
    torch.manual_seed(0)
    head, lengths = CrfHead(3), torch.tensor([512, 512])
    emissions = (torch.randint(2, (2, 512, 3)) * 100.0 - 50).requires_grad_()
    tags = torch.randint(2, (2, 512))
    with torch.autocast("cpu", dtype):
        losses, marginals = head(flat(emissions.to(dtype), lengths, soft)[0], tags.flatten())
    if soft:
        exact = crf.log_marginals(emissions, lengths, head.transitions()).flatten(0, 1)
        assert torch.allclose(marginals.exp(), exact.exp(), atol=1e-4)
    else:
        assert torch.allclose(
            losses.sum(), -head.crf(emissions, tags, torch.ones_like(tags, dtype=torch.bool)), rtol=1e-4
        )
    (losses.sum() - crf.by_class(marginals).sum()).backward()
    assert emissions.grad.isfinite().all()


@pytest.fixture
def holes(encoders):
    """A tagger and two examples whose words' first tokens are not adjacent."""
    torch.manual_seed(0)
    tagger = Tagger(load_encoder(str(encoders["bert"])), labels=1, head="crf", dropout=0).eval()
    ids = torch.randint(5, 30, (2, 9))
    examples = {
        "input_ids": Ragged.from_table(ids.numpy()),
        "positions": Ragged.from_lengths(np.array([1, 4, 5, 7, 2, 6]), [4, 2]),
    }
    per_token = tagger.projection(tagger.encoder(ids).last_hidden_state)
    return tagger, examples, [per_token[0, [1, 4, 5, 7]], per_token[1, [2, 6]]]


def test_loss_over_first_subwords_equals_brute_force_over_those_positions(holes):
    tagger, examples, rows = holes
    expected = 0
    for emissions, gold in zip(rows, [(0, 1, 2, 0), (1, 2)], strict=True):
        paths, scores = all_paths(emissions, tagger.head.transitions(), legal_only=False)
        expected -= scores.log_softmax(0)[paths.index(gold)]
    assert torch.allclose(
        tagger(pack({**examples, "tags": Ragged.from_lengths(np.array([0, 1, 2, 0, 1, 2]), [4, 2])})),
        expected,
        atol=1e-5,
    )


def test_soft_rows_learn_from_cross_entropy_with_the_marginals(holes):
    tagger, examples, rows = holes
    paths, scores = all_paths(rows[0], tagger.head.transitions(), legal_only=False)
    expected = -scores.log_softmax(0)[paths.index((0, 0, 0, 0))]
    paths, scores = all_paths(rows[1], tagger.head.transitions())
    inside = (scores.softmax(0)[:, None] * (torch.tensor(paths) > 0)).sum(0)
    teacher = torch.tensor([0.3, 0.9])
    expected += torch.nn.functional.binary_cross_entropy(inside, teacher, reduction="sum")
    probs = Ragged.from_lengths(torch.stack([1 - teacher, teacher], 1).flatten().numpy(), [0, 4])
    loss = tagger(pack({**examples, "tags": Ragged.from_lengths(np.zeros(4, int), [4, 0]), "probs": probs}))
    assert torch.allclose(loss, expected, atol=1e-5)


def test_training_makes_no_product_that_cuda_would_need_a_c_compiler_for():
    routing = pytest.importorskip("torch._native.ops.bmm_outer_product.triton_impl")
    products = []

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten.bmm.default:
                products.append(routing._is_outer_product(*args))
            return function(*args, **(kwargs or {}))

    sequences, _ = flat(torch.randn(2, 40, 5, requires_grad=True), torch.tensor([40, 7]), True)
    with Products():
        losses, marginals = CrfHead(5)(sequences, torch.zeros(47, dtype=torch.long))
        (losses.sum() + crf.by_class(marginals).sum()).backward()
    assert products and not any(products)
