import pytest

from propray import ConfigError
from propray.backends.sizing import Crew, for_tagging, for_training

GPU_CLUSTER = [{"CPU": 8}, {"CPU": 48, "GPU": 4}, {"CPU": 2, "GPU": 1}]


def test_one_worker_per_gpu_or_per_share_of_the_cpus():
    assert for_tagging(GPU_CLUSTER, "auto") == for_training(GPU_CLUSTER, "auto", 32) == Crew(5, 2, 1)
    assert for_training(GPU_CLUSTER, "auto", batch_size=2).workers == 2
    assert for_tagging([{"CPU": 2}], "auto") == for_training([{"CPU": 2}], 2, 32) == Crew(2, 1, 0)
    assert for_tagging([{"CPU": 32}, {"CPU": 16}], "auto") == Crew(12, 4, 0)
    assert for_training([{"CPU": 32}, {"CPU": 16}], "auto", 32) == Crew(1, 32, 0)


def test_more_workers_than_fit_are_refused_with_the_fix():
    with pytest.raises(ConfigError, match=r"train.workers is 6, but the cluster has room for 5.*auto"):
        for_training(GPU_CLUSTER, 6, 32)
