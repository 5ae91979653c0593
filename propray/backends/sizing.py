"""Fits workers to a cluster."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from propray.controller.backend import Workers
from propray.errors import ConfigError

Node = Mapping[str, float]
"""A node's resources, as Ray names them."""

_MOST_CPUS_PER_GPU = 4
_BYTES_PER_CPU_TRAINER = 4e9


@dataclass(frozen=True)
class Crew:
    workers: int
    cpus: int
    gpus: int


def lanes(nodes: Sequence[Node], workers: int) -> tuple[int, int]:
    """The usual and the largest number of stages at once. More is better: stages exchange no gradients."""
    by_memory = sum(int(node.get("memory", 0) // _BYTES_PER_CPU_TRAINER) for node in nodes)
    usual = _gpus(nodes) or min(_cpu_shares(nodes), by_memory)
    most = _gpus(nodes) or int(sum(node.get("CPU", 0) for node in nodes))
    return max(1, usual // workers), max(1, most // workers)


def for_training(nodes: Sequence[Node], workers: Workers, batch_size: int, lanes: int = 1) -> Crew:
    """On CPUs a single worker takes the largest node, since threads cost less than exchanging gradients."""
    if workers == "auto":
        workers = min(_gpus(nodes) // lanes or 1, batch_size)
    return _fit(nodes, workers, lanes, "train.workers")


def for_tagging(nodes: Sequence[Node], workers: Workers, lanes: int = 1) -> Crew:
    if workers == "auto":
        workers = (_gpus(nodes) or _cpu_shares(nodes)) // lanes or 1
    return _fit(nodes, workers, lanes, "tag.workers (--workers)")


def _gpus(nodes: Sequence[Node]) -> int:
    return int(sum(node.get("GPU", 0) for node in nodes))


def _cpu_shares(nodes: Sequence[Node]) -> int:
    """One thread per worker is fastest; large nodes get four, to hold fewer copies of the model."""
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    return sum(count // (1 if max(cpus) <= 8 else 4) for count in cpus)


def _fit(nodes: Sequence[Node], workers: int, lanes: int, key: str) -> Crew:
    """Give each of the workers a GPU if there are any, and as many CPUs as leaves room for all."""
    gpus = int(any(node.get("GPU") for node in nodes))

    def room(cpus: int) -> int:
        return sum(
            int(min(node.get("CPU", 0) // cpus, node.get("GPU", 0) if gpus else math.inf)) for node in nodes
        )

    most = _MOST_CPUS_PER_GPU if gpus else int(max(node.get("CPU", 0) for node in nodes))
    for cpus in range(most, 0, -1):
        if room(cpus) >= workers * lanes:
            return Crew(workers, cpus, gpus)
    raise ConfigError(
        f"{key} is {workers}, but the cluster has room for {room(1)}, "
        f"at one {'GPU' if gpus else 'CPU'} each. Lower it, or set it to auto."
    )
