"""Fits workers to a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from propray.controller.backend import Workers
from propray.errors import ConfigError

Node = Mapping[str, float]
"""A node's resources, as Ray names them."""

_MOST_CPUS_PER_GPU = 4


@dataclass(frozen=True)
class Crew:
    workers: int
    cpus: int
    gpus: int


def for_training(nodes: Sequence[Node], workers: Workers, batch_size: int) -> Crew:
    """On CPUs a single worker takes the largest node, since threads cost less than exchanging gradients."""
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    return _fit(nodes, min(gpus or 1, batch_size) if workers == "auto" else workers, "train.workers")


def for_tagging(nodes: Sequence[Node], workers: Workers) -> Crew:
    """On CPUs one thread per actor is fastest; large nodes get four, to hold fewer copies of the model."""
    if workers == "auto":
        cpus = [int(node.get("CPU", 0)) for node in nodes]
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        workers = gpus or max(1, sum(count // (1 if max(cpus) <= 8 else 4) for count in cpus))
    return _fit(nodes, workers, "tag.workers (--workers)")


def _fit(nodes: Sequence[Node], workers: int, key: str) -> Crew:
    """Give each of the workers a GPU if there are any, and as many CPUs as leaves room for all."""
    gpus = int(any(node.get("GPU") for node in nodes))

    def room(cpus: int) -> int:
        return sum(
            int(min(node.get("CPU", 0) // cpus, node.get("GPU", 0) if gpus else workers)) for node in nodes
        )

    most = _MOST_CPUS_PER_GPU if gpus else int(max(node.get("CPU", 0) for node in nodes))
    for cpus in range(most, 0, -1):
        if room(cpus) >= workers:
            return Crew(workers, cpus, gpus)
    raise ConfigError(
        f"{key} is {workers}, but the cluster has room for {room(1)}, "
        f"at one {'GPU' if gpus else 'CPU'} each. Lower it, or set it to auto."
    )
