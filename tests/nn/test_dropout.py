import pytest
import torch

from propray.nn.dropout import drop_values


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_its_share_is_dropped_anew_each_time_and_the_mean_stays(share):
    ones = torch.ones(301, 303)
    torch.manual_seed(0)
    first, second = drop_values(ones, share), drop_values(ones, share)
    assert float((first == 0).float().mean()) == pytest.approx(share, abs=0.01)
    assert float((first + second == 0).float().mean()) == pytest.approx(share**2, abs=0.01)
    assert float(first.mean()) == pytest.approx(1, abs=0.02)
    torch.manual_seed(0)
    assert drop_values(ones, share).equal(first)
