import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from propray.training import label_graph


def clusters(sizes, seed=0):
    """The nearest neighbours in some tight clusters, each item's cluster, and no item marked as gold."""
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    noise = 0.05 * torch.randn(len(truth), 8, generator=torch.Generator().manual_seed(seed))
    neighbours = label_graph.nearest_neighbours(torch.eye(8)[truth] + noise, 5)
    return neighbours, truth, torch.zeros(len(truth), dtype=torch.bool)


def table_of(labels, classes=3):
    return (3 * torch.eye(classes)[labels]).softmax(-1)[:, None]


@given(st.integers(0, 99))
def test_propagation_approaches_the_solution_of_its_linear_system(seed):
    neighbours, _, is_gold = clusters([15, 15], seed)
    is_gold[::4] = True
    probs = torch.randn(30, 3, generator=torch.Generator().manual_seed(seed)).softmax(-1)
    links = torch.zeros(30, 30).scatter_(1, neighbours, 1)
    links = links + links.T
    weights = 0.9 * (~is_gold)[:, None]
    exact = torch.linalg.solve(
        torch.eye(30) - weights * links / links.sum(1, keepdim=True), (1 - weights) * probs
    )
    found = label_graph.propagate(probs[:, None], neighbours, is_gold)[:, 0]
    assert torch.allclose(found, exact, atol=0.01) and found[is_gold].equal(probs[is_gold])


def test_propagation_corrects_scattered_errors_and_gold_corrects_a_whole_cluster():
    neighbours, truth, is_gold = clusters([40, 40, 40])
    assert (neighbours != torch.arange(120)[:, None]).all()
    scattered = table_of((truth + (torch.arange(120) % 10 == 0)) % 3)
    assert label_graph.propagate(scattered, neighbours, is_gold).argmax(-1).flatten().equal(truth)
    mistaken = table_of(truth.clamp(max=1))
    is_gold[80::4] = True
    mistaken[is_gold] = torch.tensor([0.0, 0, 1])
    assert label_graph.propagate(mistaken, neighbours, is_gold).argmax(-1).flatten().equal(truth)


def test_a_label_that_ignores_the_embeddings_does_not_follow_the_graph():
    neighbours, truth, _ = clusters([100, 100, 100])
    # Nine in ten rows agree with their neighbours on the second label, but propagation would erase it.
    labels = torch.stack([truth == 0, torch.arange(300) % 10 == 0], 1).long()
    assert label_graph.follows_graph(torch.eye(2)[labels], neighbours).tolist() == [True, False]


@pytest.mark.parametrize(("size", "count"), [(1, 0), (3, 0), (12, 3), (100, 5)])
def test_small_classes_get_fewer_neighbours(size, count):
    assert label_graph.auto_neighbour_count(table_of(torch.arange(3 * size) % 3)) == count


def test_shares_that_fit_the_clusters_are_approached_and_others_are_refused():
    neighbours, truth, is_gold = clusters([100, 100])
    halves = torch.tensor([0.5, 0.5])
    # The second cluster's rows are unsure, and about half lean to the wrong class.
    second = torch.where(truth == 1, torch.linspace(0.4, 0.6, 100).repeat(2), 0.02)
    biased = torch.stack([1 - second, second], 1)[:, None]
    balanced = label_graph.balance_if_supported(biased, neighbours, is_gold, halves)
    assert balanced.argmax(-1).flatten().equal(truth)

    neighbours, truth, is_gold = clusters([170, 30])
    second = torch.where(truth == 1, 0.98, torch.linspace(0.01, 0.2, 200))
    right = torch.stack([1 - second, second], 1)[:, None]
    assert label_graph.balance_if_supported(right, neighbours, is_gold, halves) is None
