"""Tags shards on a pool of Ray actors.

Ray restarts actors that die, and a ledger stops the job when one shard keeps killing them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from propray import gauges
from propray.backends.ray import cluster
from propray.backends.ray.data import results, work_items
from propray.backends.ray.sizing import Workers
from propray.backends.ray.tagging_actor import TagActor
from propray.inference.shards import Shard, Totals
from propray.inference.worker import TagJob

_MAX_SHARDS_PER_CALL = 16
_CALLS_PER_WORKER = 48
_CONCURRENT_CALLS = 3
"""An actor reads one shard, computes a second and writes a third."""


def tag_on_actors(job: TagJob, shards: Sequence[Shard], workers: Workers) -> Iterator[tuple[int, Totals]]:
    """Tag the shards, and yield each one's index and totals once it is committed, in any order.

    Only shard numbers pass through Ray Data. Actors read and commit the rows themselves.
    """
    import ray
    from ray.data import ActorPoolStrategy

    actor_count = min(workers.count, len(shards))
    # Each call costs Ray some work, but many calls for each actor let all actors finish together.
    per_call = max(1, min(_MAX_SHARDS_PER_CALL, len(shards) // (actor_count * _CALLS_PER_WORKER)))
    calls = [range(first, min(first + per_call, len(shards))) for first in range(0, len(shards), per_call)]
    # The first actor to start must leave calls for the others.
    concurrency = min(_CONCURRENT_CALLS, len(calls) // actor_count)
    actors = ActorPoolStrategy(
        size=actor_count,
        max_tasks_in_flight_per_actor=concurrency,
        max_concurrent_calls_per_actor=concurrency,
        enable_true_multi_threading=True,
    )
    rows_per_actor = sum(len(shard.rows) for shard in shards) // actor_count
    # The ledger must outlive every worker node, and a soft affinity would let Ray move it to one.
    beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    pinned_ledger: Any = ray.remote(num_cpus=0, label_selector=beside_driver)(Ledger)
    ledger = pinned_ledger.remote()
    try:
        with work_items(len(calls)) as items:
            tagged = items.map_batches(
                TagActor,
                fn_constructor_args=(job, shards, calls, ledger, workers, rows_per_actor),
                batch_size=1,
                compute=actors,
                num_cpus=workers.cpus,
                num_gpus=workers.gpus,
            )
        for index, (totals, retries) in results(tagged):
            gauges.count_retries(retries)
            yield from zip(calls[index], totals, strict=True)
    finally:
        ray.kill(ledger)


class Ledger:
    """A record of the node on which each attempt at a shard began.

    A worker that died with its node is not held against the shard.
    """

    def __init__(self) -> None:
        self._nodes: dict[int, list[str]] = defaultdict(list)

    def begin(self, numbers: Sequence[int], node: str) -> int:
        """Record an attempt at these shards, and return the most workers that any has killed so far."""
        earlier = [self._nodes[number] for number in numbers if self._nodes[number]]
        alive = self._alive() if earlier else set()
        deaths = max((sum(node in alive for node in nodes) for nodes in earlier), default=0)
        for number in numbers:
            self._nodes[number].append(node)
        return deaths

    def tried(self, numbers: Sequence[int]) -> int:
        """Return the largest number of attempts begun at any of these shards."""
        return max(len(self._nodes[number]) for number in numbers)

    def _alive(self) -> set[str]:
        return set(cluster.nodes(alive=True))
