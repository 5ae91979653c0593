import pytest

from propray import ConfigError
from propray.backends.base import Resources
from propray.backends.ray.autoscaling import autoscaler_nodes, spare_nodes
from propray.backends.ray.sizing import Capacity, Workers

HEAD, GPU = {"CPU": 8}, {"CPU": 4, "GPU": 1}
MIXED = Capacity([HEAD, {"CPU": 48, "GPU": 4}, {"CPU": 2, "GPU": 1}])
LARGE = {"CPU": 96, "GPU": 8}
AUTO = Resources()


def test_one_worker_per_gpu_or_per_share_of_the_cpus():
    assert MIXED.for_tagging(AUTO) == MIXED.for_training(Resources(5), 32) == Workers(5, 2, 1)
    small, large = Capacity([{"CPU": 2}]), Capacity([{"CPU": 32}, {"CPU": 16}])
    assert small.for_tagging(AUTO) == small.for_training(Resources(2), 32) == Workers(2, 1, 0)
    assert large.for_tagging(AUTO) == Workers(12, 4, 0)
    assert large.for_training(AUTO, 32) == Workers(1, 32, 0)


@pytest.mark.parametrize(
    ("nodes", "batch_size", "concurrency", "wanted"),
    [
        ([GPU] * 8, 8, 1, Workers(1, 4, 1)),
        ([GPU] * 8, 512, 1, Workers(1, 4, 1)),
        ([LARGE] * 2, 4, 1, Workers(1, 4, 1)),
        ([LARGE] * 2, 16, 1, Workers(2, 4, 1, on_one_node=True)),
        ([LARGE] * 2, 512, 1, Workers(8, 4, 1, on_one_node=True)),
        # Sixteen GPUs would give three trainings five each, but a node holds only one group of five.
        ([LARGE] * 2, 512, 3, Workers(4, 4, 1, on_one_node=True)),
        # The other nodes' cores are of no use to workers that must share a node.
        ([{"CPU": 8, "GPU": 4}, *[GPU] * 4], 512, 1, Workers(4, 2, 1, on_one_node=True)),
    ],
)
def test_training_stays_on_one_node_with_eight_examples_a_worker(nodes, batch_size, concurrency, wanted):
    assert Capacity([HEAD, *nodes]).for_training(AUTO, batch_size, concurrency) == wanted


def test_a_workers_size_can_be_asked_for():
    assert Capacity([GPU, GPU]).for_tagging(Resources(gpus=0.5)) == Workers(4, 2, 0.5)
    assert Capacity([{"CPU": 16, "GPU": 2}]).for_tagging(Resources(gpus=0.4)).count == 4
    assert Capacity([HEAD, GPU]).for_tagging(Resources(cpus=3, gpus=0)) == Workers(3, 3, 0)
    assert Capacity([GPU, GPU]).concurrency_limits(Resources(1, gpus=0.5)) == (4, 4)


@pytest.mark.parametrize(
    ("capacity", "resources", "message"),
    [
        (MIXED, Resources(6, prefix="train."), "train.workers is 6, but the cluster has room for 5.*auto"),
        (MIXED, Resources(cpus=64, prefix="--"), "--cpus is 64, but no node has 64 CPUs and 1 GPU"),
        (Capacity([HEAD]), Resources(gpus=1, prefix="tag."), "tag.gpus is 1, but no node has a GPU"),
        (Capacity([HEAD], [GPU] * 8), Resources(9), "room for 8"),
        (Capacity([{"CPU": 0}]), AUTO, "No node has a CPU"),
    ],
)
def test_what_can_never_be_supplied_is_refused_with_the_fix(capacity, resources, message):
    with pytest.raises(ConfigError, match=message):
        capacity.check(resources)


def test_from_zero_tagging_asks_for_every_gpu_and_training_for_one_node():
    empty, busy = Capacity([HEAD], [GPU] * 8), Capacity([HEAD, GPU, GPU, GPU], [GPU] * 5)
    empty.check(Resources(8))
    assert (
        empty.for_tagging(AUTO)
        == busy.for_tagging(AUTO)
        == empty.for_training(Resources(8), 32)
        == Workers(8, 4, 1)
    )
    assert empty.for_training(AUTO, 32) == busy.for_training(AUTO, 32) == Workers(1, 4, 1)
    assert empty.concurrency_limits(AUTO) == (8, 8) and empty.for_training(
        AUTO, 32, concurrency=8
    ) == Workers(1, 4, 1)


def test_after_a_loss_fewer_workers_go_on_and_never_on_the_heads_cpus():
    assert Capacity([HEAD, GPU], lost=[GPU]).for_training(Resources(2), 32) == Workers(1, 4, 1)
    assert Capacity([HEAD], lost=[GPU]).for_tagging(AUTO) == Workers(1, 4, 1)


def test_the_variable_declares_what_an_autoscaler_can_add(monkeypatch):
    monkeypatch.setenv("PROPRAY_SCALES_TO", "[{nodes: 2, CPU: 4, GPU: 1}, {nodes: 1, CPU: 8}]")
    assert spare_nodes(autoscaler_nodes(), [{**GPU, "memory": 1e9}]) == [GPU, {**HEAD, "GPU": 0}]
    monkeypatch.setenv("PROPRAY_SCALES_TO", "8")
    with pytest.raises(ConfigError, match="List the groups"):
        autoscaler_nodes()


@pytest.mark.parametrize(
    ("node", "resources", "shards", "model_bytes", "wanted"),
    [
        ({"CPU": 16, "GPU": 1}, AUTO, 1000, 5e8, Workers(8, 2, 0.125)),
        ({"CPU": 48, "GPU": 8}, AUTO, 1000, 5e8, Workers(24, 2, 0.3333)),
        ({"CPU": 192, "GPU": 8}, AUTO, 1000, 1.4e9, Workers(32, 4, 0.25)),
        ({"CPU": 192, "GPU": 8}, AUTO, 32, 5e8, Workers(8, 4, 1)),
        ({"CPU": 16, "GPU": 1}, AUTO, 1000, 14e9, Workers(1, 4, 1)),
        ({"CPU": 16, "GPU": 1}, Resources(cpus=8), 1000, 5e8, Workers(2, 8, 0.5)),
        ({"CPU": 16, "GPU": 1}, Resources(gpus=1), 1000, 5e8, Workers(1, 4, 1)),
    ],
)
def test_taggers_share_a_gpu_as_far_as_cores_shards_and_memory_allow(
    node, resources, shards, model_bytes, wanted
):
    assert Capacity([HEAD, node]).for_tagging(resources, 1, shards, model_bytes) == wanted
