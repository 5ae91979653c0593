import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from propray.tasks.soft_label_format import SoftLabelFormat
from propray.training import soft_labels
from propray.training.collapse import ClassShares


def random_table(seed, items=200, classes=4):
    return torch.randn(items, 1, classes, generator=torch.Generator().manual_seed(seed)).softmax(-1)


@given(st.integers(0, 99), st.floats(0.1, 1))
def test_sharpening_keeps_the_likeliest_class_and_makes_it_no_less_likely(seed, temperature):
    table = random_table(seed)
    sharp = soft_labels.sharpen(table, temperature)
    assert sharp.argmax(-1).equal(table.argmax(-1)) and (sharp.amax(-1) >= table.amax(-1) - 1e-6).all()
    assert torch.allclose(sharp.sum(-1), torch.ones(()))


def test_a_temperature_of_a_half_squares_the_odds_and_a_zero_stays_zero():
    sharp = soft_labels.sharpen(torch.tensor([[[0.75, 0.25, 0]]]), 0.5)
    assert sharp.flatten().tolist() == pytest.approx([0.9, 0.1, 0])


@given(st.integers(0, 99), st.lists(st.integers(1, 20), min_size=4, max_size=4))
def test_balancing_reaches_the_shares_and_rescales_only_whole_classes(seed, parts):
    table, shares = random_table(seed), torch.tensor(parts) / sum(parts)
    balanced = soft_labels.balance(table, shares)
    assert torch.allclose(balanced.mean(0)[0], shares, atol=1e-3)
    factors = balanced / table
    assert torch.allclose(factors / factors[:, :, :1], (factors / factors[:, :, :1])[0], rtol=1e-3)


@given(st.integers(0, 99), st.floats(0, 0.6))
def test_a_class_is_raised_to_its_least_share_and_never_lowered_to_it(seed, least):
    table = random_table(seed)
    raised = soft_labels.keep_within_shares(table, torch.tensor([[0, 0, 0, least]]), torch.ones(1, 4))
    assert float(raised[:, 0, 3].mean()) == pytest.approx(max(least, float(table[:, 0, 3].mean())), rel=0.02)
    assert torch.allclose(raised.sum(-1), torch.ones(()))


@given(st.integers(0, 99), st.floats(0.01, 0.6))
def test_a_class_is_lowered_to_its_largest_share_and_never_raised_to_it(seed, most):
    table = random_table(seed)
    lowered = soft_labels.keep_within_shares(table, torch.zeros(1, 4), torch.tensor([[1, 1, 1, most]]))
    assert float(lowered[:, 0, 3].mean()) == pytest.approx(min(most, float(table[:, 0, 3].mean())), rel=0.04)


@given(st.integers(0, 99))
def test_limited_balancing_changes_no_odds_by_more_than_the_square_of_its_limit(seed):
    table = random_table(seed)
    factors = soft_labels.balance(table, torch.tensor([0.97, 0.01, 0.01, 0.01]), max_factor=2) / table
    assert (factors.amax(-1) / factors.amin(-1)).max() <= 4.001 and (factors[:, :, 0] > 1).all()


def test_independent_labels_are_each_a_choice_between_no_and_yes():
    label_format = SoftLabelFormat("targets", ["a", "b"], 2, has_none=True, stores_none=False)
    table = soft_labels.sharpen(label_format.to_table(torch.tensor([0.75, 0.25, 0.5, 0.9])), 0.5)
    assert label_format.to_flat(table).tolist() == pytest.approx([0.9, 0.1, 0.5, 81 / 82])
    assert label_format.chosen(table).tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("last", "vanished"), [([500, 400, 95, 5], []), ([595, 400, 5, 0], ["c"]), ([1000, 0, 0, 0], ["b", "c"])]
)
def test_a_class_vanishes_if_the_teacher_gave_it_often_and_the_last_round_hardly_does(last, vanished):
    def chosen(counts):
        return np.eye(4, dtype=bool).repeat(counts, 0)

    shares = ClassShares("abcd")
    shares.add_teachers(chosen([500, 400, 95, 5]))
    shares.add(0, chosen([500, 400, 95, 5]), chosen([500, 400, 95, 5]))
    shares.add(10, chosen(last), chosen(last))
    summary = shares.summary()
    assert (summary["vanished"], summary["collapsed"]) == (vanished, bool(vanished))
    assert summary["rounds"][1] == {
        "step": 10,
        "shares": {name: n / 1000 for name, n in zip("abcd", last, strict=True)},
    }


def test_a_class_that_only_the_adjustment_keeps_alive_has_vanished():
    even, lopsided = (np.eye(2, dtype=bool).repeat(counts, 0) for counts in ([50, 50], [100, 0]))
    shares = ClassShares("ab")
    shares.add_teachers(even)
    shares.add(10, lopsided, even)
    assert shares.summary()["vanished"] == ["b"]
