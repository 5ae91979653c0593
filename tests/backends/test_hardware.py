"""GPUs that cannot be used, on a made-up machine and on made-up clusters."""

import os
import socket
from types import SimpleNamespace

import psutil
import pytest
import ray
import torch

import propray
from propray import ConfigError
from propray.backends.base import JobRequirements, Resources
from propray.backends.ray import cluster, session
from propray.backends.ray.sizing import Workers
from propray.backends.ray.training import choose_gloo_interface
from propray.backends.ray.worker import prepare_worker


@pytest.fixture
def card(monkeypatch, tmp_path_factory):
    """Gives this machine an NVIDIA card. By default, torch is a CUDA 13 build that can use it."""

    def card(*, built=True, driver_suits=True, capability=(8, 6)):
        tool = tmp_path_factory.mktemp("bin") / "nvidia-smi"
        tool.write_text("#!/bin/sh\necho 'NVIDIA A10G, 550.54.15'\n")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr("platform.machine", lambda: "x86_64")
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: built and driver_suits)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_100", "compute_120"])

    return card


@pytest.fixture
def job_on(monkeypatch):
    """Checks a job's stages on a cluster with these nodes, and gives the cluster's capacity."""

    def job_on(nodes, *stages, private=False):
        monkeypatch.setattr(cluster, "nodes", lambda alive: dict(enumerate(nodes)))
        monkeypatch.setattr(cluster, "_on_each_node", lambda check, node_ids: [check() for _ in node_ids])
        monkeypatch.setattr(cluster.Cluster, "_check_shared_paths", lambda *_: None)
        joined = SimpleNamespace(private=private, join=lambda: None, connect=lambda: None)
        view = cluster.Cluster(joined, JobRequirements(stages))
        view.check_hardware()
        return view.capacity()

    return job_on


@pytest.fixture
def start(toy_recipe, toy_result, tmp_path, monkeypatch):
    """Starts a command on this machine. A command that gets as far as Ray fails the test."""
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(session.RaySession, "connect", lambda _: pytest.fail("Ray was started"))

    def start(command, backend="ray", precision="fp32"):
        keys = {"backend": backend, "tag.precision": precision, "store": tmp_path / "store"}
        if command == "tag":
            options = {"model": toy_result.model, "backend": backend, "precision": precision}
            propray.tag(toy_recipe.with_name("pool.jsonl"), tmp_path / "out", **options)
        elif command == "sweep":
            propray.sweep(toy_recipe, {"seed": [0, 1]}, keys, output=tmp_path / "out")
        else:
            propray.run(toy_recipe, keys, output=tmp_path / "out")

    return start


@pytest.mark.parametrize("command", ["run", "sweep", "tag"])
@pytest.mark.parametrize(
    ("hardware", "settings", "message"),
    [
        ({"driver_suits": False}, {}, r"A10G with driver 550\.54\.15.*built for CUDA 13\.0.*pytorch\.org"),
        ({"capability": (7, 0)}, {"backend": "local"}, r"capability 7\.5 or later, and this card has 7\.0"),
        ({}, {"precision": "int8"}, "precision is int8.*gpus to 0"),
        ({}, {"precision": "int8", "backend": "local"}, "precision is int8.*CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_command_is_refused_before_it_writes_anything(
    start, card, tmp_path, command, hardware, settings, message
):
    card(**hardware)
    with pytest.raises(ConfigError, match=message):
        start(command, **settings)
    assert not any(tmp_path.iterdir())


def test_int8_is_refused_at_once_on_an_arm_cpu(start, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    with pytest.raises(ConfigError, match=r"^tag\.precision is int8, which needs an x86-64 CPU"):
        start("run", precision="int8")


@pytest.mark.parametrize("private", [True, False])
def test_the_remedies_work(job_on, card, private, capsys):
    node = {"CPU": 8, "GPU": 1}
    card()
    assert job_on([node], Resources(), Resources(gpus=0, int8=True), private=private).has_gpus
    card(driver_suits=False)
    job_on([node], Resources(gpus=0), private=private)
    assert not capsys.readouterr().err


def test_a_build_without_cuda_warns_once_and_gets_all_of_this_machines_cores(job_on, card, capsys):
    card(built=False)
    capacity = job_on([{"CPU": 8, "GPU": 1}], Resources(), private=True)
    assert capacity.for_training(Resources(), 32) == Workers(1, 8, 0)
    assert capsys.readouterr().err.count("was built without CUDA") == 1


def test_a_clusters_gpus_are_checked_where_they_are_and_again_by_each_worker(job_on, card, monkeypatch):
    card(driver_suits=False)
    with pytest.raises(ConfigError, match=r"A10G with driver.*set train\.gpus=0"):
        job_on([{"CPU": 6}, {"CPU": 4, "GPU": 1}], Resources())
    monkeypatch.setenv("PROPRAY_SCALES_TO", "[{nodes: 8, CPU: 4, GPU: 1}]")
    job_on([{"CPU": 6}], Resources())
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(ConfigError, match="A10G with driver"):
        prepare_worker(Workers(1, 4, 1))


def test_int8_is_refused_on_a_cluster_that_will_add_gpus(job_on, monkeypatch):
    monkeypatch.setenv("PROPRAY_SCALES_TO", "[{nodes: 8, CPU: 4, GPU: 1}]")
    with pytest.raises(ConfigError, match=r"^--precision is int8.*--gpus to 0"):
        job_on([{"CPU": 6}], Resources(prefix="--", int8=True))


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("chip", ["M1", "M3-Max"])
def test_a_mac_works_on_its_cores_without_a_warning(job_on, capsys, chip, private):
    capacity = job_on([{"CPU": 8, "GPU": 1, f"accelerator_type:{chip}": 1}], Resources(), private=private)
    assert capacity.for_training(Resources(), 32) == Workers(1, 8, 0)
    assert capacity.for_tagging(Resources()) == Workers(8, 1, 0)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("chosen", "used"), [({}, "ens5"), ({"GLOO_SOCKET_IFNAME": "ib0"}, "ib0")])
def test_gloo_gets_the_interface_of_rays_address_unless_the_user_chose(monkeypatch, chosen, used):
    addresses = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "ens5": "10.0.0.7"}
    interfaces = {
        name: [SimpleNamespace(family=socket.AF_INET, address=ip)] for name, ip in addresses.items()
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "10.0.0.7")
    monkeypatch.setattr(os, "environ", dict(chosen))
    choose_gloo_interface()
    assert os.environ["GLOO_SOCKET_IFNAME"] == used


def test_workers_of_a_joined_cluster_get_the_bucket_settings_and_no_credentials(monkeypatch):
    options = {}
    monkeypatch.setattr(ray, "init", options.update)
    monkeypatch.setenv("PROPRAY_PUBLIC_BUCKETS", "open-data")
    session._join_cluster("auto")
    assert options["runtime_env"] == {"env_vars": {"PROPRAY_PUBLIC_BUCKETS": "open-data"}}
