import pytest
import torch
from torch import nn

from propray.training.checkpoints import State, restore, save_checkpoint


def network_and_optimizer(device="cpu"):
    network = nn.Linear(500, 500, device=device)
    return network, torch.optim.AdamW(network.parameters())


@pytest.fixture
def saved(tmp_path):
    network, optimizer = network_and_optimizer()
    network(torch.ones(500)).sum().backward()
    optimizer.step()
    state = State(step=1, best_weights={name: value + 1 for name, value in network.state_dict().items()})
    save_checkpoint(tmp_path / "checkpoint.pt", state, network, optimizer, [])
    return tmp_path / "checkpoint.pt", state, optimizer.state[network.weight]


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
@pytest.mark.parametrize(("is_leader", "share_of_file"), [(True, 0.25), (False, 0)])
def test_a_worker_with_a_device_holds_at_most_the_best_weights_on_the_host(saved, is_leader, share_of_file):
    path = saved[0]
    network, optimizer = network_and_optimizer("meta")
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        assert restore(path, network, optimizer, [], with_best_weights=is_leader).step == 1
    size, allocations = (
        path.stat().st_size,
        [event.self_cpu_memory_usage for event in profile.function_events],
    )
    # The profiler also lists the file's memory map, which has the size of the file.
    allocated = sum(amount for amount in allocations if 0 < amount < size)
    assert allocated / size == pytest.approx(share_of_file, abs=0.01)


def test_what_was_restored_no_longer_depends_on_the_file(saved):
    path, state, moments = saved
    network, optimizer = network_and_optimizer()
    restored = restore(path, network, optimizer, [])
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert torch.equal(restored.best_weights["weight"], state.best_weights["weight"])
    assert torch.equal(optimizer.state[network.weight]["exp_avg"], moments["exp_avg"])
