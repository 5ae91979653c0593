"""Fits workers to a cluster."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from propray.backends.base import Resources
from propray.errors import ConfigError

Node = Mapping[str, float]
"""A node's resources, as Ray names them."""

_MOST_CPUS_PER_GPU = 4
_BYTES_PER_CPU_TRAINER = 4e9


@dataclass(frozen=True)
class Workers:
    workers: int
    cpus: int
    gpus: float

    def room(self, nodes: Sequence[Node]) -> int:
        """How many such workers fit. A worker cannot take its share from two GPUs."""
        return sum(
            int(min(node.get("CPU", 0) // self.cpus, self._by_gpus(int(node.get("GPU", 0)))))
            for node in nodes
        )

    def _by_gpus(self, count: int) -> float:
        return count * int(1.000001 / self.gpus) if self.gpus else math.inf

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.cpus} CPU{'s' * (self.cpus > 1)}{gpus}"


@dataclass(frozen=True)
class Capacity:
    live: Sequence[Node]
    spare: Sequence[Node] = ()
    """What an autoscaler can add."""
    lost: Sequence[Node] = ()
    """Gone during this job. They count only when no other node would do, and are then waited for."""

    @property
    def has_gpus(self) -> bool:
        return any(node.get("GPU") for node in (*self.live, *self.spare, *self.lost))

    def check(self, resources: Resources) -> None:
        least, key = self._least(resources), resources.prefix
        room = least.room([*self.live, *self.spare])
        if not room and least.gpus and not replace(least, cpus=1).room([*self.live, *self.spare]):
            found, remedy = (
                f"{key}gpus is {least.gpus:g}, but no node has a GPU and a CPU",
                "Set it to 0 or auto",
            )
        elif not room and resources.cpus == "auto":
            found, remedy = "No node has a CPU to work with", "Use backend local"
        elif not room:
            found, remedy = (
                f"{key}cpus is {resources.cpus}, but no node has {least}",
                "Lower it, or set it to auto",
            )
        elif resources.workers != "auto" and resources.workers > room:
            found = (
                f"{key}workers is {resources.workers}, but the cluster has room for {room}, at {least} each"
            )
            remedy = "Lower it, or set it to auto"
        else:
            return
        raise ConfigError(f"{found}. {remedy}, or add nodes. If an autoscaler can, set PROPRAY_SCALES_TO.")

    def lanes(self, resources: Resources) -> tuple[int, int]:
        """The usual and the largest number of stages at once. More is better: they exchange no gradients."""
        least = self._least(resources)
        nodes = self._nodes(least, math.inf)
        usual = self._shares(resources, nodes)
        if not least.gpus:
            # An autoscaler's nodes may not say how much memory they will have.
            usual = min(usual, sum(int(node.get("memory", 1e12) // _BYTES_PER_CPU_TRAINER) for node in nodes))
        workers = 1 if resources.workers == "auto" else resources.workers
        return max(1, usual // workers), max(1, least.room(nodes) // workers)

    def for_training(self, resources: Resources, batch_size: int, lanes: int = 1) -> Workers:
        """All trainers must start together, so `auto` takes the GPUs that are there and waits for no more.

        On CPUs a single worker takes the largest node, since threads cost less than exchanging gradients.
        """
        least = self._least(resources)
        nodes = self._nodes(least, lanes * (1 if resources.workers == "auto" else resources.workers))
        auto = min(least.room(nodes) // lanes or 1, batch_size) if least.gpus else 1
        return self._fit(resources, nodes, auto, lanes)

    def for_tagging(self, resources: Resources, lanes: int = 1) -> Workers:
        """Taggers start one by one, so `auto` asks for all that the cluster can grow to."""
        nodes = self._nodes(
            self._least(resources), math.inf if resources.workers == "auto" else lanes * resources.workers
        )
        return self._fit(resources, nodes, self._shares(resources, nodes) // lanes or 1, lanes)

    def _least(self, resources: Resources) -> Workers:
        """The smallest worker that will do."""
        return Workers(
            1,
            1 if resources.cpus == "auto" else resources.cpus,
            float(self.has_gpus) if resources.gpus == "auto" else resources.gpus,
        )

    def _nodes(self, least: Workers, workers: float) -> list[Node]:
        """The live nodes, and as many spare ones as these workers need."""
        nodes, room = list(self.live), least.room(self.live)
        for node in self.spare:
            if room < workers and least.room([node]):
                nodes.append(node)
                room += least.room([node])
        return nodes if room else [*nodes, *self.lost]

    def _shares(self, resources: Resources, nodes: Sequence[Node]) -> int:
        """One thread per worker is fastest; large nodes get four, to hold fewer copies of the model."""
        least = self._least(resources)
        if least.gpus or resources.cpus != "auto" or all(node.get("CPU", 0) <= 8 for node in nodes):
            return least.room(nodes)
        return replace(least, cpus=4).room(nodes)

    def _fit(self, resources: Resources, nodes: Sequence[Node], auto: int, lanes: int) -> Workers:
        """As many CPUs each as leaves room for all. When nodes have been lost, fewer workers go on."""
        least = self._least(resources)
        workers = min(auto if resources.workers == "auto" else resources.workers, least.room(nodes) or 1)
        most = _MOST_CPUS_PER_GPU if least.gpus else int(max(node.get("CPU", 0) for node in nodes))
        sizes = range(most, 0, -1) if resources.cpus == "auto" else ()
        crews = (Workers(workers, cpus, least.gpus) for cpus in sizes)
        return next(
            (crew for crew in crews if crew.room(nodes) >= workers * lanes), replace(least, workers=workers)
        )
