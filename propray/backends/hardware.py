"""Checks that torch can use a machine's GPU, and that the machine can compute in int8."""

import os
import platform
import re
import subprocess
import warnings
from collections.abc import Sequence

from propray import progress
from propray.backends.base import Resources
from propray.errors import ConfigError


def nvidia_gpu() -> str | None:
    """Return a description of this machine's NVIDIA GPU, or None if it has none or they are hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        reply = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = reply.strip().rpartition(", ")
    return f"{name} with driver {driver}"


def cuda_fault() -> str | None:
    """Return the reason why torch cannot compute on a GPU in this process, or None if it can."""
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    build = f"torch {torch.__version__} was built for CUDA {torch.version.cuda}"
    # torch's own warnings about these faults would repeat ours.
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return f"{build}, and finds no driver that supports it"
        major, minor = torch.cuda.get_device_capability()
    # torch calls a card that is too old available, and fails only at its first kernel.
    oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if 10 * major + minor < oldest:
        return f"{build} and compute capability {oldest / 10} or later, and this card has {major}.{minor}"
    return None


def check_worker_gpu() -> str | None:
    """Check a worker that Ray has given a GPU, or a node on which Ray counts one.

    An NVIDIA GPU that torch cannot use raises `ConfigError`. Ray's count may also be a mere setting, with no
    such card behind it. The work then runs on CPUs, and the reason is returned.
    """
    fault = cuda_fault()
    if fault and (gpu := nvidia_gpu()):
        raise ConfigError(
            f"{_describe(gpu, fault)} To work on CPUs, set train.gpus=0 and tag.gpus=0, or give tag --gpus 0."
        )
    return fault


def check_this_machine(stages: Sequence[Resources], *, on_ray: bool) -> None:
    """Refuse stages that cannot run as they ask on this machine. Without a GPU, torch is not imported.

    Only Ray can keep a stage off the GPU. The local backend computes wherever torch does.
    """
    int8_stages = [resources for resources in stages if resources.int8]
    if int8_stages and platform.machine().lower() not in ("x86_64", "amd64"):
        raise ConfigError(
            f"{int8_stages[0].prefix}precision is int8, which needs an x86-64 CPU, and this one is "
            f"{platform.machine()}. Set it to auto."
        )
    gpu_stages = [resources for resources in stages if resources.gpus != 0 or not on_ray]
    if not gpu_stages or not (gpu := nvidia_gpu()):
        return
    import torch

    if not (fault := cuda_fault()):
        for resources in gpu_stages:
            check_int8_on_gpu(resources, on_ray=on_ray)
    # Whoever installs a build without CUDA, or runs without Ray, has not asked for the GPU.
    elif not torch.backends.cuda.is_built() or not (on_ray or torch.cuda.is_available()):
        progress.warn(f"{_describe(gpu, fault)} The work runs on CPUs.")
    else:
        raise ConfigError(f"{_describe(gpu, fault)} To work on CPUs, set CUDA_VISIBLE_DEVICES to be empty.")


def check_int8_on_gpu(resources: Resources, *, on_ray: bool = True) -> None:
    """Raise `ConfigError` if a stage that would get a GPU is to compute in int8."""
    if resources.int8:
        remedy = f"{resources.prefix}gpus to 0" if on_ray else "CUDA_VISIBLE_DEVICES to be empty"
        raise ConfigError(
            f"{resources.prefix}precision is int8, which runs on CPUs only, but the tagging would get a GPU. "
            f"Set it to auto, or set {remedy}."
        )


def _describe(gpu: str, fault: str) -> str:
    return (
        f"{platform.node()} has a GPU that torch cannot use ({gpu}): {fault}. "
        "Update the driver, or install a build of torch that suits it from https://pytorch.org."
    )
