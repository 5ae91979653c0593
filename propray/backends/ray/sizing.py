"""Chooses the number and size of a stage's workers to fit a cluster."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from propray.backends.base import Resources
from propray.backends.hardware import check_int8_on_gpu
from propray.errors import ConfigError

Node = Mapping[str, float]
"""A node's resources, as Ray names them."""

_MAX_CPUS_PER_GPU = 4
_BYTES_PER_CPU_TRAINER = 4e9
_MIN_EXAMPLES_PER_TRAINER = 8
_MAX_TAGGERS_PER_GPU = 8
_MIN_CPUS_PER_GPU_TAGGER = 2
_MIN_SHARDS_PER_GPU_TAGGER = 4
_MAX_MODEL_BYTES_PER_GPU = 6e9
"""A limit on the stored size of all copies of a model on one GPU. They take half of it in 16 bits."""


@dataclass(frozen=True)
class Workers:
    """The number of workers that a stage gets, and the CPUs and GPUs of each."""

    count: int
    cpus: int
    gpus: float
    on_one_node: bool = False
    """Whether all of these workers must be placed on the same node."""

    def room(self, nodes: Sequence[Node]) -> int:
        """Return how many workers of this size fit. A worker cannot take its share from two GPUs."""
        return sum(
            int(min(node.get("CPU", 0) // self.cpus, self._room_on_gpus(int(node.get("GPU", 0)))))
            for node in nodes
        )

    def stages(self, nodes: Sequence[Node]) -> int:
        """Return how many stages fit at once, if each has these workers."""
        if self.on_one_node:
            return sum(self.room([node]) // self.count for node in nodes)
        return self.room(nodes) // self.count

    def _room_on_gpus(self, gpu_count: int) -> float:
        return gpu_count * int(1.000001 / self.gpus) if self.gpus else math.inf

    def __str__(self) -> str:
        cpus = f"{self.cpus} CPUs" if self.cpus > 1 else f"{self.cpus} CPU"
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{cpus}{gpus}"


@dataclass(frozen=True)
class Capacity:
    """The nodes that a job can use now or later."""

    live: Sequence[Node]
    spare: Sequence[Node] = ()
    """The nodes that an autoscaler can add."""
    lost: Sequence[Node] = ()
    """The nodes lost during this job. They count only when no other node would do, and are then awaited."""

    @property
    def has_gpus(self) -> bool:
        return any(node.get("GPU") for node in (*self.live, *self.spare, *self.lost))

    def check(self, resources: Resources) -> None:
        """Raise `ConfigError` if the live and spare nodes together cannot supply these resources."""
        smallest, prefix = self._smallest_worker(resources), resources.prefix
        if smallest.gpus:
            check_int8_on_gpu(resources)
        room = smallest.room([*self.live, *self.spare])
        if not room and smallest.gpus and not replace(smallest, cpus=1).room([*self.live, *self.spare]):
            problem, remedy = (
                f"{prefix}gpus is {smallest.gpus:g}, but no node has a GPU and a CPU",
                "Set it to 0 or auto",
            )
        elif not room and resources.cpus == "auto":
            problem, remedy = "No node has a CPU to work with", "Use backend local"
        elif not room:
            problem, remedy = (
                f"{prefix}cpus is {resources.cpus}, but no node has {smallest}",
                "Lower it, or set it to auto",
            )
        elif resources.workers != "auto" and resources.workers > room:
            problem = (
                f"{prefix}workers is {resources.workers}, but the cluster has room for {room}, "
                f"at {smallest} each"
            )
            remedy = "Lower it, or set it to auto"
        else:
            return
        raise ConfigError(f"{problem}. {remedy}, or add nodes. If an autoscaler can, set PROPRAY_SCALES_TO.")

    def concurrency_limits(self, resources: Resources) -> tuple[int, int]:
        """Return the best and the largest number of stages with these resources to run at once.

        More stages are better than more workers per stage, since stages exchange no gradients.
        """
        smallest = self._smallest_worker(resources)
        nodes = self._nodes_for(smallest, math.inf)
        best = self._default_worker_count(resources, nodes)
        if not smallest.gpus:
            # An autoscaler's nodes may not say how much memory they will have.
            best = min(best, sum(int(node.get("memory", 1e12) // _BYTES_PER_CPU_TRAINER) for node in nodes))
        per_stage = 1 if resources.workers == "auto" else resources.workers
        return max(1, best // per_stage), max(1, smallest.room(nodes) // per_stage)

    def for_training(self, resources: Resources, batch_size: int, concurrency: int = 1) -> Workers:
        """Choose the workers for one of `concurrency` concurrent trainings.

        Trainers exchange all their gradients at every step, which between nodes takes longer than the step
        itself. So `auto` takes GPUs of one node, and only as many as have a fair share of the batch to work
        on. All trainers must start together, so it prefers the nodes that are there. On CPUs a single worker
        takes the largest node, since threads cost less than exchanging gradients.
        """
        smallest = self._smallest_worker(resources)
        nodes = self._nodes_for(
            smallest, concurrency * (1 if resources.workers == "auto" else resources.workers)
        )
        if resources.workers != "auto" or not smallest.gpus:
            return self._fit(resources, nodes, 1, concurrency)
        for count in range(min(smallest.room(nodes), batch_size // _MIN_EXAMPLES_PER_TRAINER), 1, -1):
            workers = replace(smallest, count=count, on_one_node=True)
            if workers.stages(nodes) >= concurrency:
                return _with_most_cpus(workers, resources, nodes, concurrency)
        return _with_most_cpus(smallest, resources, nodes, concurrency)

    def for_tagging(
        self, resources: Resources, concurrency: int = 1, shards: int = 0, model_bytes: int = 0
    ) -> Workers:
        """Choose the workers for one of `concurrency` concurrent tagging passes.

        Taggers start one by one, so `auto` asks for all that the cluster can grow to.
        """
        if resources.workers == resources.gpus == "auto" and self.has_gpus and concurrency == 1:
            resources = replace(resources, gpus=self._gpu_share(resources, shards, model_bytes))
        nodes = self._nodes_for(
            self._smallest_worker(resources),
            math.inf if resources.workers == "auto" else concurrency * resources.workers,
        )
        return self._fit(
            resources, nodes, self._default_worker_count(resources, nodes) // concurrency or 1, concurrency
        )

    def _gpu_share(self, resources: Resources, shards: int, model_bytes: int) -> float:
        """Return a tagger's share of a GPU.

        A process feeds a GPU with about two cores, so several share one if the nodes have cores for them.
        """
        nodes = [
            node for node in self._nodes_for(self._smallest_worker(resources), math.inf) if node.get("GPU")
        ]
        cpus = _MIN_CPUS_PER_GPU_TAGGER if resources.cpus == "auto" else resources.cpus
        taggers = min(
            _MAX_TAGGERS_PER_GPU,
            *(node.get("CPU", 0) // (cpus * node["GPU"]) for node in nodes),
            shards // (_MIN_SHARDS_PER_GPU_TAGGER * sum(node["GPU"] for node in nodes)),
            _MAX_MODEL_BYTES_PER_GPU // max(1, model_bytes),
        )
        # Ray counts resources in steps of 0.0001.
        return math.floor(10_000 / max(1, taggers)) / 10_000

    def _smallest_worker(self, resources: Resources) -> Workers:
        """Return the smallest single worker that satisfies `resources`."""
        return Workers(
            1,
            1 if resources.cpus == "auto" else resources.cpus,
            float(self.has_gpus) if resources.gpus == "auto" else resources.gpus,
        )

    def _nodes_for(self, smallest: Workers, count: float) -> list[Node]:
        """Return the live nodes, and as many spare ones as `count` workers of this size need.

        The lost nodes are added if no worker fits on the others.
        """
        nodes, room = list(self.live), smallest.room(self.live)
        for node in self.spare:
            if room < count and smallest.room([node]):
                nodes.append(node)
                room += smallest.room([node])
        return nodes if room else [*nodes, *self.lost]

    def _default_worker_count(self, resources: Resources, nodes: Sequence[Node]) -> int:
        """Return how many workers to divide the nodes into when the user has not said.

        On CPUs one thread per worker is fastest. If any node is large, workers get four, so that memory holds
        fewer copies of the model.
        """
        smallest = self._smallest_worker(resources)
        if smallest.gpus or resources.cpus != "auto" or all(node.get("CPU", 0) <= 8 for node in nodes):
            return smallest.room(nodes)
        return replace(smallest, cpus=4).room(nodes)

    def _fit(self, resources: Resources, nodes: Sequence[Node], auto_count: int, concurrency: int) -> Workers:
        """Return the workers asked for, or `auto_count` of them. If nodes have been lost, fewer go on."""
        smallest = self._smallest_worker(resources)
        count = min(
            auto_count if resources.workers == "auto" else resources.workers, smallest.room(nodes) or 1
        )
        return _with_most_cpus(replace(smallest, count=count), resources, nodes, concurrency)


def _with_most_cpus(
    workers: Workers, resources: Resources, nodes: Sequence[Node], concurrency: int
) -> Workers:
    """Give each worker as many CPUs as leaves room for every concurrent stage, unless the user has chosen."""
    if resources.cpus == "auto":
        max_cpus = _MAX_CPUS_PER_GPU if workers.gpus else int(max(node.get("CPU", 0) for node in nodes))
        for cpus in range(max_cpus, 0, -1):
            if replace(workers, cpus=cpus).stages(nodes) >= concurrency:
                return replace(workers, cpus=cpus)
    return workers
